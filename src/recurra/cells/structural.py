"""ATen's matmuls, reductions and joins as graph nodes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from recurra.cells.graph import width_of
from recurra.cells.program import UnfusableError
from recurra.cells.values import MAX_PIECES, Values

# A rule takes the values, the call's real result and its arguments, and returns the result with a meaning attached.
Rule = Callable[..., Tensor]


def _matmul(values: Values, result: Tensor, left: Tensor, right: Tensor) -> Tensor:
    if left.shape[1] == values.batch:
        values.add_batch_sum(result, values.read(left.t()), values.read(right))
    elif right.shape[1] == values.batch:  # weight @ h.T
        return _matmul(values, result.t().contiguous(), right.t(), left.t()).t()
    else:
        values.define(result, values.graph.product(values.read(left), values.matrix(right), result.shape[1]))
    return result


def _reduce(
    op: str, values: Values, result: Tensor, tensor: Tensor, dims: Sequence[int] | None = None, *_: Any, **__: Any
) -> Tensor:
    graph, summed = values.graph, {dim % tensor.dim() for dim in dims or range(tensor.dim())}
    inner = sorted(summed - {0})
    kept = [dim for dim in range(1, tensor.dim()) if dim not in summed]
    size = math.prod(tensor.shape[dim] for dim in inner)
    if (
        kept and inner and inner[-1] < kept[0] and size <= MAX_PIECES
    ):  # whole blocks add up, as gates stacked on axis 1 do
        row = values.read(tensor)
        block = width_of(row) // size
        parts = [graph.slice(row, at, at + block) for at in range(0, width_of(row), block)]
        row = graph.fold(op, parts)
    else:
        row = values.read(tensor.permute(0, *kept, *inner))
        if size > 1:
            if width_of(row) > size * MAX_PIECES:
                raise UnfusableError("too many groups")
            row = tuple(graph.reduce(op, graph.slice(row, at, at + size))[0] for at in range(0, width_of(row), size))
    if 0 in summed and op != "add":
        raise UnfusableError("a maximum over the batch")
    if 0 in summed:
        values.add_batch_sum(result, graph.constant(1, 1), row)
    else:
        values.define(result, row)
    return result


def _cat(values: Values, result: Tensor, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    values.define(result, values.read(0, result))
    for tensor, part in zip(tensors, result.split([tensor.shape[dim] for tensor in tensors], dim), strict=True):
        values.write(part, values.read(tensor))
    return result


def _stack(values: Values, result: Tensor, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return _cat(values, result, [tensor.unsqueeze(dim) for tensor in tensors], dim)


def _padded_with_zeros(view: Any) -> Rule:
    def rule(values: Values, result: Tensor, grad: Tensor, _shape: Sequence[int], *where: int) -> Tensor:
        values.define(result, values.read(0, result))
        values.write(view(result, *where), values.read(grad))
        return result

    return rule


RULES: dict[str, Rule] = {
    "mm": _matmul,
    "sum": partial(_reduce, "add"),
    "amax": partial(_reduce, "maximum"),
    "cat": _cat,
    "stack": _stack,
    "slice_backward": _padded_with_zeros(torch.ops.aten.slice),
    "select_backward": _padded_with_zeros(torch.ops.aten.select),
}
