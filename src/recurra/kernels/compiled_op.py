"""The fused scan as an operator, so that `torch.compile` keeps it whole. Imported only while compiling.

The operator's backward pass runs the forward scan again: the tape's size depends on the lengths, and a compiled graph
must know its tensors' sizes beforehand.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from recurra.cells.cell import Cell, State
from recurra.cells.module import ModuleCell
from recurra.cells.program import UnfusableError
from recurra.cells.stock import StockCell
from recurra.kernels.backend import compiled_scans, target_for
from recurra.kernels.batch import Batch
from recurra.kernels.cpu.target import current_target
from recurra.kernels.layer import Layer


def _layer(
    tensors: list[Tensor], tokens: list[int], layout: list[int], marks: Sequence[Tensor | None], wanted: Any
) -> tuple[Layer, list[Tensor], list[Tensor]]:
    is_foreign, directions, batch_first, _, _ = layout
    size, kind = len(tokens) // directions, ModuleCell if is_foreign else StockCell
    cells = [kind.from_token(tokens[at : at + size]) for at in range(0, len(tokens), size)]
    states = 1 + len(cells[0].state_widths)
    x, initial, weights = tensors[0], tensors[1:states], tensors[states:]
    share = len(weights) // directions
    wanted = wanted and (wanted[0], *wanted[states:])
    scans = compiled_scans(
        cells, x.shape[-1], [weights[d * share : (d + 1) * share] for d in range(directions)], wanted, target_for(x)
    )
    return Layer(cells, scans, Batch(x, bool(batch_first), *marks)), initial, weights


@torch.library.custom_op("recurra::scan", mutates_args=())
def _scan(
    tensors: list[Tensor],
    tokens: list[int],
    layout: list[int],
    lengths: Tensor | None,
    batch_sizes: Tensor | None,
    resets: Tensor | None,
) -> list[Tensor]:
    layer, initial, weights = _layer(tensors, tokens, layout, (lengths, batch_sizes, resets), None)
    output, final, _ = layer.scans[0].run_forward(layer, tensors[0], initial, weights)
    return [output, *final]


@torch.library.custom_op("recurra::scan_backward", mutates_args=())
def _scan_backward(
    tensors: list[Tensor],
    grads: list[Tensor],
    wanted: list[bool],
    tokens: list[int],
    layout: list[int],
    lengths: Tensor | None,
    batch_sizes: Tensor | None,
    resets: Tensor | None,
) -> list[Tensor]:
    layer, initial, weights = _layer(tensors, tokens, layout, (lengths, batch_sizes, resets), wanted)
    tapes = layer.scans[0].run_forward(layer, tensors[0], initial, weights)[2]
    found = layer.scans[0].run_backward(layer, tensors[0], weights, tapes, grads, wanted)
    return [
        tensor.new_zeros(tensor.shape) if grad is None else tensor.new_empty(tensor.shape).copy_(grad)
        for tensor, grad, is_wanted in zip(tensors, found, wanted, strict=True)
        if is_wanted
    ]


@_scan.register_fake
def _scan_shapes(tensors: list[Tensor], _tokens: list[int], layout: list[int], *_: Any) -> list[Tensor]:
    _is_foreign, directions, _batch_first, carried, output_width = layout
    x = tensors[0]
    return [
        x.new_empty(*x.shape[:-1], directions * output_width),
        *(x.new_empty(s.shape) for s in tensors[1 : 1 + carried]),
    ]


@_scan_backward.register_fake
def _gradient_shapes(tensors: list[Tensor], _grads: list[Tensor], wanted: list[bool], *_: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor, is_wanted in zip(tensors, wanted, strict=True) if is_wanted]


def _remember(ctx: Any, inputs: Any, output: Any) -> None:
    tensors, ctx.tokens, ctx.layout, *marks = inputs
    ctx.wanted = [tensor.requires_grad for tensor in tensors]
    ctx.save_for_backward(*marks, *tensors)


def _differentiate(ctx: Any, grads: list[Tensor]) -> tuple[Any, ...]:
    marks, tensors = ctx.saved_tensors[:3], list(ctx.saved_tensors[3:])
    found = iter(_scan_backward(tensors, grads, ctx.wanted, ctx.tokens, ctx.layout, *marks))
    return [next(found) if is_wanted else None for is_wanted in ctx.wanted], None, None, None, None, None


_scan.register_autograd(_differentiate, setup_context=_remember)


@torch.compiler.assume_constant_result
def can_fuse(module: torch.nn.Module, input_width: int, is_tensor: bool, *widths: int) -> bool:
    cell = ModuleCell(module, widths, Tensor if is_tensor else tuple)
    weights = cell.inventory.tensors
    try:
        compiled_scans(
            [cell], input_width, [weights], (True, *(weight.requires_grad for weight in weights)), current_target()
        )
    except UnfusableError:
        return False
    return not cell.inventory.loose


@torch.compiler.assume_constant_result
def call_once(function: Any, *arguments: Any) -> Any:
    return function(*arguments)


def operator_scan(
    cells: Sequence[Cell], batch: Batch, x: Tensor, initial: Sequence[Tensor | None], weights: Sequence[Tensor]
) -> tuple[Tensor, State]:
    cell = cells[0]
    states = [
        x.new_zeros(len(cells), batch.size, width) if entry is None else entry
        for entry, width in zip(initial, cell.state_widths, strict=True)
    ]
    tokens = [number for each in cells for number in each.token()]
    layout = [int(cell.is_foreign), len(cells), int(batch.batch_first), len(cell.carried_widths), cell.output_width]
    output, *final = _scan([x, *states, *weights], tokens, layout, batch.lengths, batch.batch_sizes, batch.resets)
    return output, tuple(final)
