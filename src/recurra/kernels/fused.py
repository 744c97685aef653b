"""One layer on the fused kernels, as an autograd function."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame

from recurra.cells.cell import Cell, State
from recurra.kernels.batch import Batch
from recurra.kernels.cpu.memory import empty
from recurra.kernels.cpu.scan import CpuScan
from recurra.kernels.reference import reference_scan

Function = TypeVar("Function", bound=Callable[..., Any])


class Layer(NamedTuple):
    """A cell and its compiled scan for each direction. The weights of all directions travel as one flat list."""

    cells: Sequence[Cell]
    scans: Sequence[CpuScan]
    batch: Batch

    def by_direction(self, weights: Sequence[Tensor]) -> list[Sequence[Tensor]]:
        if len(self.scans) == 1:
            return [weights]
        first = len(self.scans[0].program.weight_grads)
        return [weights[:first], weights[first:]]


def with_adjacent_columns(tensor: Any) -> Any:
    if tensor is None or tensor.stride(-1) == 1:
        return tensor
    # The gradient of a sum is one number expanded; only a row of it need be written out.
    compact = tensor[tuple(slice(None) if stride else slice(1) for stride in tensor.stride()[:-1])]
    return compact.contiguous().expand(tensor.shape)


def run_forward(
    layer: Layer, x: Tensor, initial: Sequence[Tensor | None], weights: Sequence[Tensor]
) -> tuple[Tensor, list[Tensor], list[Tensor | None]]:
    """The output, the final state, and each direction's tape."""
    cells, scans, batch = layer
    if not batch.is_indexed:
        batch.index(x)
    x, initial = with_adjacent_columns(x), [with_adjacent_columns(entry) for entry in initial]
    output = empty(*x.shape[:-1], len(scans) * cells[0].output_width)
    final = [empty(len(scans), batch.size, width) for width in cells[0].carried_widths]
    tapes = [
        scan.forward(batch, direction, scan.program.sources(own), x, output, initial, final)
        for direction, (scan, own) in enumerate(zip(scans, layer.by_direction(weights), strict=True))
    ]
    return output, final, tapes


def run_backward(
    layer: Layer,
    x: Tensor,
    weights: Sequence[Tensor],
    tapes: Sequence[Tensor | None],
    grads: Sequence[Tensor | None],
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    """From the gradients of (output, *final state) to those of (x, *initial state, *weights) that are `wanted`."""
    cells, scans, batch = layer
    x = with_adjacent_columns(x)
    output_grad, *final_grads = map(with_adjacent_columns, grads)
    input_grad = empty(*x.shape) if wanted[0] else None
    initial_grads = [
        empty(len(scans), batch.size, width) if is_wanted else None
        for width, is_wanted in zip(cells[0].carried_widths, wanted[1:], strict=False)
    ]
    results = [input_grad, *initial_grads] + [None] * (len(cells[0].state_widths) - len(initial_grads))
    for direction, (scan, own) in enumerate(zip(scans, layer.by_direction(weights), strict=True)):
        sources = scan.program.sources(own)
        state_grads = final_grads + initial_grads
        results += scan.backward(batch, direction, sources, tapes[direction], x, output_grad, input_grad, state_grads)
    return results


def reference_backward(
    layer: Layer, inputs: Sequence[Any], grads: Sequence[Tensor | None], wanted: Sequence[bool]
) -> list[Tensor | None]:
    """The same gradients by the reference scan, for when they must be differentiable or batched themselves."""
    keeps_graph, weights_start = torch.is_grad_enabled(), 1 + len(layer.cells[0].state_widths)
    with torch.enable_grad():
        # Aliases keep a weight that is passed twice from being counted twice.
        inputs = [None if tensor is None else tensor.view_as(tensor) for tensor in inputs]
        steps = [
            cell.bind(own) for cell, own in zip(layer.cells, layer.by_direction(inputs[weights_start:]), strict=True)
        ]
        output, final = reference_scan(layer.cells, steps, layer.batch, inputs[0], inputs[1:weights_start])
    pairs = [
        pair for pair in zip((output, *final), grads, strict=True) if pair[1] is not None and pair[0].requires_grad
    ]
    leaves = [tensor for tensor, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
    roots, seeds = [root for root, _ in pairs], [seed for _, seed in pairs]
    found = iter(torch.autograd.grad(roots, leaves, seeds, create_graph=keeps_graph, allow_unused=True))
    return [next(found) if is_wanted else None for is_wanted in wanted]


def whole_or_eager(function: Function) -> Function:
    """Dynamo may take this function into a graph. Where it cannot, it must not try again on each call inside."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


class _FusedScan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Layer, x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
        states = len(layer.cells[0].state_widths)
        output, final, tapes = run_forward(layer, x, rest[:states], rest[states:])
        ctx.layer = layer
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(layer.batch.resets, *tapes, x, *rest)  # resets only so that an edit is noticed
        return output, *final

    @staticmethod
    @whole_or_eager
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        layer, saved, wanted = ctx.layer, ctx.saved_tensors, ctx.needs_input_grad[1:]
        tapes, inputs = saved[1 : 1 + len(layer.scans)], saved[1 + len(layer.scans) :]
        if torch.is_grad_enabled() or not all(grad is None or torch._C._has_storage(grad) for grad in grads):
            return None, *reference_backward(layer, inputs, grads, wanted)
        return None, *run_backward(
            layer, inputs[0], inputs[1 + len(layer.cells[0].state_widths) :], tapes, grads, wanted
        )


# Function.apply first looks for torch.func transforms, and `choose_backend` has ruled those out.
_apply = super(torch.autograd.Function, _FusedScan).apply


def fused_scan(
    layer: Layer, x: Tensor, initial: Sequence[Tensor | None], weights: Sequence[Tensor]
) -> tuple[Tensor, State]:
    if layer.scans[0].program.state_grads:
        output, *final = _apply(layer, x, *initial, *weights)
    else:
        output, final, _ = run_forward(layer, x, initial, weights)
    return output, tuple(final)
