"""What each tensor of a traced step stands for.

Meaning is attached to storages, not tensors. A tensor's strides then say which columns it shows, so views of every
kind, and writes through them, need no rule of their own.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor, float32

from recurra.cells.graph import Graph, Matrix, Row, width_of
from recurra.cells.program import BatchSum, UnfusableError, Window

MAX_PIECES = 64


def _key(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _runs(tensor: Tensor) -> Iterator[tuple[int, int, int]]:
    """The storage offsets of a tensor's first row, as (start, count, stride) runs with a stride of 0 or 1."""
    offsets = np.array(tensor.storage_offset())
    for size, stride in zip(tensor.shape[1:], tensor.stride()[1:], strict=True):
        offsets = offsets[..., None] + np.arange(size) * stride
    offsets = offsets.ravel()
    for _ in range(MAX_PIECES):
        stride = 0 if len(offsets) > 1 and offsets[1] == offsets[0] else 1
        breaks = np.flatnonzero(np.diff(offsets) != stride)
        count = int(breaks[0]) + 1 if len(breaks) else len(offsets)
        yield int(offsets[0]), count, stride
        offsets = offsets[count:]
        if not len(offsets):
            return
    raise UnfusableError("a strided or interleaved slice")


class Values:
    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.graph = Graph()
        self.constants: list[Tensor | None] = []  # by source; None for those that a call supplies or computes
        self.batch_sums: list[BatchSum] = []
        self.summed_sources: set[int] = set()  # the batch sums, and what is computed from them
        self._rows: dict[int, Row] = {}
        self._sources: dict[int, int] = {}
        self._writable: set[int] = set()  # computed sources that no row has read yet
        self._fills: dict[int, float] = {}
        self._alive: list[Tensor] = []  # a freed storage's address could be handed out again

    def is_row(self, tensor: Tensor) -> bool:
        return _key(tensor) in self._rows

    def is_writable(self, tensor: Tensor) -> bool:
        return self.is_row(tensor) or _key(tensor) in self._writable

    def is_summed(self, tensor: Tensor) -> bool:
        return self._sources.get(_key(tensor)) in self.summed_sources

    def has_batch_axis(self, tensor: Tensor) -> bool:
        return tensor.dim() > 0 and len(tensor) == self.batch

    def add_source(self, tensor: Tensor, constant: Tensor | None = None) -> int:
        self._alive.append(tensor)
        self._sources[_key(tensor)] = len(self.constants)
        self.constants.append(constant)
        return len(self.constants) - 1

    def add_computed_source(self, tensor: Tensor) -> int:
        self._writable.add(_key(tensor))
        return self.add_source(tensor)

    def add_fill(self, tensor: Tensor, value: float) -> None:
        self._alive.append(tensor.fill_(value))
        self._fills[_key(tensor)] = value

    def add_batch_sum(self, tensor: Tensor, left: Row, right: Row) -> None:
        if not any(node.is_gradient for node in left + right):
            raise UnfusableError("a sum over the batch")
        source = self.add_computed_source(tensor)
        self.summed_sources.add(source)
        self.batch_sums.append(BatchSum(source, tuple(tensor.shape), left, right))

    def window(self, tensor: Tensor) -> Window:
        if _key(tensor) not in self._sources:
            if tensor.requires_grad:
                raise UnfusableError("a trainable tensor that the cell does not own")
            size = tensor.untyped_storage().nbytes() // tensor.element_size()
            self.add_source(tensor, tensor.as_strided((size,), (1,), 0))
        return Window(self._sources[_key(tensor)], tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    def matrix(self, tensor: Tensor) -> Matrix:
        window = self._weight_window(tensor)
        strides = [1 if size == 1 else stride for size, stride in zip(window.shape, window.strides, strict=True)]
        if 1 not in strides:
            raise UnfusableError("a strided slice of a weight")
        return Matrix(window.source, window.offset, *strides)

    def read(self, value: Any, like: Tensor | None = None) -> Row:
        """The row of a tensor or number, broadcast to the shape of `like`."""
        like = value if like is None else like
        if not self.has_batch_axis(like) or like.numel() == 0:
            raise UnfusableError("a tensor whose first axis is not the batch")
        if not isinstance(value, Tensor) or _key(value) in self._fills:
            number = self._fills[_key(value)] if isinstance(value, Tensor) else value
            return self.graph.constant(number, like.numel() // self.batch)
        if value.requires_grad and not self.is_row(value):
            self.window(value)  # refuses a stranger's parameter, which the view below would no longer show as one
        tensor = value.expand(like.shape)
        row: Row = ()
        for start, count, stride in _runs(tensor):
            part = self._read_run(tensor, start, count if stride else 1)
            row += part if stride else (self.graph.spread(part[0], count),)
        return row

    def define(self, tensor: Tensor, row: Row) -> None:
        """Give a new tensor its meaning."""
        self._alive.append(tensor)
        self._rows[_key(tensor)] = self.graph.constant(0, width_of(row))
        self.write(tensor, row)

    def write(self, tensor: Tensor, row: Row) -> None:
        stored, used = self._stored_row(tensor), 0
        for start, count, _ in _runs(tensor):
            before, after = (
                self.graph.slice(stored, 0, start),
                self.graph.slice(stored, start + count, width_of(stored)),
            )
            stored = before + self.graph.slice(row, used, used + count) + after
            used += count
        self._rows[_key(tensor)] = stored

    def _stored_row(self, tensor: Tensor) -> Row:
        row = self._rows[_key(tensor)]
        if not self.has_batch_axis(tensor) or tensor.stride(0) != width_of(row):
            raise UnfusableError("a view that mixes the batch's rows")
        return row

    def _read_run(self, tensor: Tensor, start: int, count: int) -> Row:
        if self.is_row(tensor):
            return self.graph.slice(self._stored_row(tensor), start, start + count)
        if tensor.stride(0) != 0:
            raise UnfusableError("a constant that differs from row to row")
        return (self.graph.node("vector", count, detail=(self._weight_window(tensor).source, start)),)

    def _weight_window(self, tensor: Tensor) -> Window:
        if self.is_row(tensor) or self.is_summed(tensor):
            raise UnfusableError("a product that mixes the batch's rows")
        if tensor.dtype != float32:
            raise UnfusableError(f"a {tensor.dtype} weight")
        self._writable.discard(_key(tensor))
        return self.window(tensor)
