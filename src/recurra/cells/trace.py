"""Turns a cell into a step program by running it once. The derivative is whatever torch's autograd runs."""

import pickle
import random
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recurra.cells.cell import Cell
from recurra.cells.graph import Row, ancestors
from recurra.cells.program import StepProgram, UnfusableError
from recurra.cells.recorder import Recorder
from recurra.cells.values import Values


class _Seed(torch.autograd.Function):
    """A scalar whose gradient is the given tensors. Passing them as `grad_outputs` would import SymPy."""

    @staticmethod
    def forward(ctx: Any, grads: Sequence[Tensor], *_results: Tensor) -> Tensor:
        ctx.grads = grads
        return torch.zeros((), device="cpu")

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.grads


def trace(cell: Cell, input_width: int, weights: Sequence[Tensor], wanted: Sequence[bool] | None) -> StepProgram:
    """`wanted` says which of (x, *weights) need a gradient; None traces the forward pass alone."""
    sizes = {input_width, *cell.state_widths, *(size for weight in weights for size in weight.shape)}
    # The batch axis is recognised by its size, so that must be a prime which no width holds.
    batches = (n for n in count(11) if all(n % d for d in range(2, n)) and all(size % n for size in sizes if size))
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(wanted is not None),
        torch.autocast("cpu", enabled=False),
        torch.autograd.set_detect_anomaly(False),
        torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved),  # in place of checkpointing's
    ):
        if not cell.is_foreign:
            return _trace_once(cell, input_width, weights, wanted, next(batches))
        generators = _generator_states()
        try:
            program, second = (_trace_once(cell, input_width, weights, wanted, next(batches)) for _ in range(2))
        except UnfusableError:
            raise
        except Exception as error:  # if the fault is the cell's own, the reference scan will raise it again
            raise UnfusableError(f"a step that cannot be traced ({type(error).__name__}: {error})") from error
    if generators != _generator_states():
        raise UnfusableError("random numbers from Python or NumPy")
    if _outline(program) != _outline(second):
        raise UnfusableError("arithmetic that changes with the batch size or from call to call")
    return program


def traceable(tensor: Tensor) -> Tensor:
    """A contiguous copy on the CPU, in float32 if it is floating point."""
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    return tensor.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)


def _generator_states() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


def _outline(program: StepProgram) -> list[Any]:
    nodes = ancestors(program.forward_roots + program.gradient_roots)
    outline: list[Any] = [(node.op, node.width, repr(node.detail)) for node in nodes]
    outline += [repr(operation) for operation in program.before_scan + program.after_backward]
    return outline + [
        constant.view(torch.uint8).numpy().tobytes() for constant in program.constants if constant is not None
    ]


def _trace_once(
    cell: Cell, input_width: int, weights: Sequence[Tensor], wanted: Sequence[bool] | None, batch: int
) -> StepProgram:
    values = Values(batch)
    recorder = Recorder(values)

    def new_input(name: str, width: int, requires_grad: bool = False) -> Tensor:
        tensor = torch.zeros(batch, width, dtype=torch.float32, device="cpu")
        values.define(tensor, (values.graph.node("input", width, detail=(name, 0)),))
        return tensor.requires_grad_(requires_grad)

    def row_of(tensor: Tensor | None, like: Tensor) -> Row:
        return values.read(0 if tensor is None else tensor, like)

    x_wanted, *weights_wanted = wanted or [False] * (1 + len(weights))
    weights = [traceable(weight) for weight in weights]
    for weight, is_wanted in zip(weights, weights_wanted, strict=True):
        values.add_source(weight.requires_grad_(is_wanted))
    carried = len(cell.carried_widths)
    x = new_input("x", input_width, x_wanted)
    state = [new_input(f"state{i}", width, bool(wanted) and i < carried) for i, width in enumerate(cell.state_widths)]
    step = cell.bind(weights)
    with recorder:
        outputs, new_state = step(x.clone(), tuple(entry.clone() for entry in state))
    output_row = tuple(node for output in outputs for node in values.read(output))
    new_state_rows = tuple(map(values.read, new_state))

    grads: dict[Tensor, Tensor | None] = {}
    if wanted is not None:
        seeds = [*new_input("output_grad", cell.output_width).split([output.shape[1] for output in outputs], 1)]
        seeds += [new_input(f"state_grad{i}", width) for i, width in enumerate(cell.carried_widths)]
        leaves = [leaf for leaf in (x, *state, *weights) if leaf.requires_grad]
        root = _Seed.apply(seeds, *outputs, *new_state)
        if root.requires_grad:
            with recorder:
                grads = dict(zip(leaves, torch.autograd.grad(root, leaves, allow_unused=True), strict=True))
    weight_grads = tuple(None if (grad := grads.get(weight)) is None else values.window(grad) for weight in weights)
    return StepProgram(
        input_width=input_width,
        state_widths=cell.state_widths,
        output=output_row,
        new_state=new_state_rows,
        input_grad=row_of(grads.get(x), x) if x_wanted else (),
        state_grads=tuple(row_of(grads.get(entry), entry) for entry in state if entry.requires_grad),
        constants=tuple(values.constants[len(weights) :]),
        before_scan=tuple(recorder.before_scan),
        batch_sums=tuple(values.batch_sums),
        after_backward=tuple(recorder.after_backward),
        weight_grads=weight_grads,
    )
