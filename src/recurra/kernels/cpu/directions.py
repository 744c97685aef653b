"""A layer on the CPU: its directions, one after the other."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from recurra.kernels.cpu.memory import empty
from recurra.kernels.cpu.order import Order
from recurra.kernels.layer import Layer


def _with_adjacent_columns(tensor: Any) -> Any:
    if tensor is None or tensor.stride(-1) == 1:
        return tensor
    # The gradient of a sum is one number expanded; only a row of it need be written out.
    compact = tensor[tuple(slice(None) if stride else slice(1) for stride in tensor.stride()[:-1])]
    return compact.contiguous().expand(tensor.shape)


def run_forward(
    layer: Layer, x: Tensor, initial: Sequence[Tensor | None], weights: Sequence[Tensor]
) -> tuple[Tensor, list[Tensor], list[Tensor | None]]:
    cells, scans, batch = layer
    if batch.layout is None:
        batch.layout = Order(batch)
    x, initial = _with_adjacent_columns(x), [_with_adjacent_columns(entry) for entry in initial]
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
    cells, scans, batch = layer
    x = _with_adjacent_columns(x)
    output_grad, *final_grads = map(_with_adjacent_columns, grads)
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
