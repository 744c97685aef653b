"""ATen's operations that make, move or reduce entries, in ONNX. Rules are as in `pointwise`."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from recurra.export.pointwise import Operand, Rule
from recurra.export.recording import UnexportableError
from recurra.export.values import Printer, Size, Value

_END = np.iinfo(np.int64).max


def _reshape(p: Printer, out: Value, x: Value, *_: Any) -> str:
    if x.shape == out.shape:
        return p(x)
    varying = [size for size in out.shape if not isinstance(size, int)]
    shape = tuple(-1 if size in varying else size for size in out.shape) if len(varying) == 1 else out.shape
    return p.op("Reshape", p(x), p.shape(shape))


def _fill(value: float | None, p: Printer, out: Value, *args: Any, **_: Any) -> str:
    return p.filled(out.shape, args[-1] if value is None else value, out.dtype)


def _arange(p: Printer, out: Value, end: int, *start_and_step: int, **_: Any) -> str:
    if start_and_step or out.dtype != torch.int64:
        raise UnexportableError("`arange` with a start or a type")
    return p.builder.range(p.shape(out.shape))


def _permute(p: Printer, out: Value, x: Value, order: Sequence[int]) -> str:
    return p.op("Transpose", p(x), perm=[axis % len(order) for axis in order])


def _transpose(p: Printer, out: Value, x: Value, first: int = 0, second: int = -1) -> str:
    order = list(range(len(x.shape)))
    order[first], order[second] = order[second], order[first]
    return _permute(p, out, x, order)


def _slice(p: Printer, out: Value, x: Value, axis: int = 0, start: Any = None, stop: Any = None, step: int = 1) -> str:
    start, stop = start or 0, _END if stop is None else stop
    if (start, stop, step) == (0, _END, 1) or (isinstance(x.shape[axis], int) and x.shape[axis] == out.shape[axis]):
        return p(x)
    if isinstance(x.shape[axis], Size) and x.shape[axis] == out.shape[axis]:
        raise UnexportableError("a slice that cuts only a large input")
    return p.builder.slice(p(x), axis, start, stop, step)


def _select(p: Printer, out: Value, x: Value, axis: int, index: int) -> str:
    return p.op("Squeeze", p.builder.slice(p(x), axis, index, index + 1 or _END), p.ints(axis))


def _split(p: Printer, out: Value, x: Value, sizes: int | Sequence[int], axis: int = 0) -> list[str]:
    length = x.fixed_size(axis)
    edges = [*range(0, length, sizes), length] if isinstance(sizes, int) else accumulate(sizes, initial=0)
    return [p.builder.slice(p(x), axis, *span) for span in pairwise(edges)]


def _cat(p: Printer, out: Value, parts: Sequence[Value], axis: int = 0) -> str:
    return p.builder.concat([p(part, out.dtype) for part in parts if part.tensor.numel()], axis)


def _stack(p: Printer, out: Value, parts: Sequence[Value], axis: int = 0) -> str:
    return p.builder.concat([p.op("Unsqueeze", p(part, out.dtype), p.ints(axis)) for part in parts], axis)


def _index(p: Printer, out: Value, x: Value, indices: Sequence[Value | None]) -> str:
    given = [index for index in indices if index is not None]
    if any(index.dtype == torch.bool for index in given):
        raise UnexportableError("a mask as an index")
    if len(given) == 1:
        return p.op("Gather", p(x), p(given[0]), axis=indices.index(given[0]))
    if len(given) < len(indices) or len({index.shape for index in given}) > 1:
        raise UnexportableError("indices of different shapes")
    columns = [p.op("Unsqueeze", p(index, torch.int64), p.ints(-1)) for index in given]
    return p.op("GatherND", p(x), p.builder.concat(columns, -1))


def _unfold(p: Printer, out: Value, x: Value, axis: int, size: int, step: int) -> str:
    axis %= len(x.shape)
    places = np.arange(0, x.fixed_size(axis) - size + 1, step)[:, None] + np.arange(size)
    windows = p.op("Gather", p(x), p.builder.constant(places, np.int64), axis=axis)
    return p.op("Transpose", windows, perm=[*range(axis + 1), *range(axis + 2, len(out.shape)), axis + 1])


def _pad(p: Printer, out: Value, x: Value, widths: Sequence[int], value: float = 0) -> str:
    axes = range(-1, -1 - len(widths) // 2, -1)
    return p.op("Pad", p(x), p.ints(*widths[::2], *widths[1::2]), p(value, out.dtype), p.ints(*axes))


def _reduce(operator: str, p: Printer, out: Value, x: Value, axes: Any = None, keep: bool = False, **_: Any) -> str:
    return p.op(operator, p(x, out.dtype), p.ints(*axes or ()), keepdims=int(keep))


def _nansum(p: Printer, out: Value, x: Value, *args: Any, **_: Any) -> str:
    known = Value(x.tensor, x.shape, p.op("Where", p.op("IsNaN", p(x)), p(0, x.dtype), p(x)))
    return _reduce("ReduceSum", p, out, known, *args)


def _cummax(p: Printer, out: Value, x: Value, axis: int) -> str:
    """Each round doubles how far back an entry has looked."""
    length, name = x.fixed_size(axis), p(x)
    for reach in (1 << power for power in range((length - 1).bit_length())):
        earlier = [p.builder.slice(name, axis, 0, stop) for stop in (reach, length - reach)]
        name = p.op("Max", name, p.builder.concat(earlier, axis))
    return name


def _largest_of_plane(p: Printer, out: Value, x: Value, size: Sequence[int]) -> str:
    if set(size) != {1}:
        raise UnexportableError("`adaptive_max_pool2d` to a size above 1")
    return _reduce("ReduceMax", p, out, x, [-2, -1], keep=True)


def _matmul(p: Printer, out: Value, first: Value, second: Value) -> str:
    return p.op("MatMul", p(first), p(second))


def _linear(p: Printer, out: Value, x: Value, weight: Value, bias: Value | None = None) -> str:
    product = p.op("MatMul", p(x), p.op("Transpose", p(weight)))  # the runtime transposes a constant when it loads
    return product if bias is None else p.op("Add", product, p(bias))


def _layer_norm(
    p: Printer,
    out: Value,
    x: Value,
    shape: Sequence[int],
    gain: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *_: Any,
) -> str:
    gain = gain or Value(torch.ones(shape), tuple(shape))
    return p.op("LayerNormalization", *(p(each) for each in (x, gain, bias) if each), axis=-len(shape), epsilon=eps)


def _same(p: Printer, out: Value, x: Operand, *_: Any, **__: Any) -> str:
    return p(x, out.dtype)


# These read their result's shape in place of the sizes that they were given.
BY_SHAPE: dict[str, Rule] = {
    **dict.fromkeys(("view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze"), _reshape),
    **{
        name: partial(_fill, value)
        for stem, value in (("zeros", 0), ("ones", 1), ("full", None))
        for name in (stem, f"new_{stem}", f"{stem}_like")
    },
    "expand": lambda p, out, x, *_, **__: p.filled(out.shape, x, out.dtype),
    "arange": _arange,
}
RULES: dict[str, Rule] = {
    **BY_SHAPE,
    **dict.fromkeys(("alias", "detach", "clone", "contiguous", "_to_copy"), _same),
    **dict.fromkeys(("split", "split_with_sizes", "unsafe_split"), _split),
    **dict.fromkeys(("matmul", "mm", "bmm"), _matmul),
    **dict.fromkeys(("transpose", "t"), _transpose),
    "unsqueeze": lambda p, out, x, axis: p.op("Unsqueeze", p(x), p.ints(axis)),
    "permute": _permute,
    "slice": _slice,
    "select": _select,
    "unbind": lambda p, out, x, axis=0: [_select(p, out, x, axis, index) for index in range(x.fixed_size(axis))],
    "cat": _cat,
    "stack": _stack,
    "repeat": lambda p, out, x, times: p.op("Tile", p(x), p.ints(*times)),
    "index": _index,
    "index_select": lambda p, out, x, axis, index: p.op("Gather", p(x), p(index), axis=axis),
    "embedding": lambda p, out, table, ids, *_: p.op("Gather", p(table), p(ids)),
    "gather": lambda p, out, x, axis, index: p.op("GatherElements", p(x), p(index), axis=axis),
    "unfold": _unfold,
    "constant_pad_nd": _pad,
    "sum": partial(_reduce, "ReduceSum"),
    "mean": partial(_reduce, "ReduceMean"),
    "amax": partial(_reduce, "ReduceMax"),
    "nansum": _nansum,
    "cumsum": lambda p, out, x, axis: p.op("CumSum", p(x, out.dtype), p(axis)),
    "cummax": _cummax,
    "adaptive_max_pool2d": _largest_of_plane,
    "linear": _linear,
    "layer_norm": _layer_norm,
    "softmax": lambda p, out, x, axis: p.op("Softmax", p(x), axis=axis),
    "log_softmax": lambda p, out, x, axis: p.op("LogSoftmax", p(x), axis=axis),
}
