"""Tensors as a graph knows them, with sizes that may depend on the inputs' own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recurra.export.builder import Builder, declared
from recurra.export.recording import UnexportableError

Sizes = Mapping[str, int]


class Size(NamedTuple):
    """`factor` times the sizes of the named axes."""

    factor: int
    axes: tuple[str, ...]


@dataclass(eq=False)
class Value:
    """`tensor` is what a recording saw. Without a `name` that is all there is to it: the value is a constant."""

    tensor: Tensor
    shape: tuple[int | Size | None, ...]  # None for a size that follows no rule we know
    name: str | None = None

    @property
    def dtype(self) -> torch.dtype:
        return self.tensor.dtype

    def fixed_size(self, axis: int) -> int:
        if not isinstance(size := self.shape[axis], int):
            raise UnexportableError("a window on an axis whose size varies")
        return size

    def declared(self, name: str) -> Any:
        return declared(name, numpy_type(self.dtype), [_label(size) for size in self.shape])


def size_from(first: int, second: int, sizes: tuple[Sizes, Sizes]) -> int | Size | None:
    """The rule that gave a size in each of two recordings. Their axes' sizes are distinct primes, so only one can."""
    if first == second:
        return first
    for axes in chain.from_iterable(combinations(sizes[0], n + 1) for n in range(len(sizes[0]))):
        one, other = (math.prod(each[axis] for axis in axes) for each in sizes)
        if first * other == second * one:
            return Size(first // one, axes)
    return None


def numpy_type(dtype: torch.dtype) -> np.dtype:
    return torch.empty(0, dtype=dtype).numpy().dtype


class Printer:
    """What a rule prints with."""

    def __init__(self, builder: Builder, inputs: Mapping[str, Value]) -> None:
        self.builder, self.op, self.ints = builder, builder.op, builder.ints
        self.inputs, self.used = inputs, set[str]()
        self._sizes: dict[Size, str] = {}

    def __call__(self, value: Value | float, dtype: torch.dtype | None = None) -> str:
        """The name of a value or a number, as `dtype` if that is given."""
        if not isinstance(value, Value):
            return self.builder.constant(torch.tensor(value, dtype=dtype).numpy())
        dtype = dtype or value.dtype
        if not value.tensor.numel():
            return self.filled(value.shape, 0, dtype)
        if value.name is None:
            return self.builder.constant(value.tensor.detach().to(dtype).numpy())
        self.used.add(value.name)
        return value.name if dtype == value.dtype else self.builder.cast(value.name, numpy_type(dtype))

    def filled(self, shape: tuple[int | Size | None, ...], value: Value | float, dtype: torch.dtype) -> str:
        return self.op("Expand", self(value, dtype), self.shape(shape))

    def shape(self, shape: tuple[int | Size | None, ...]) -> str:
        if all(isinstance(size, int) for size in shape):
            return self.builder.constant(shape, np.int64)
        return self.builder.concat([self._size(size) for size in shape], 0)

    def _size(self, size: int | Size | None) -> str:
        if size is None:
            raise UnexportableError("a size that is no multiple of the batch's size or length")
        if isinstance(size, int):
            return self.ints(size)
        if size not in self._sizes:
            if size.factor == 1 and len(size.axes) == 1:
                holder = next(value for value in self.inputs.values() if size in value.shape and value.tensor.numel())
                axis = holder.shape.index(size)
                self._sizes[size] = self.op("Shape", self(holder), start=axis, end=axis + 1)
            else:
                rest = Size(size.factor, size.axes[1:]) if size.axes[1:] else size.factor
                self._sizes[size] = self.op("Mul", self._size(Size(1, size.axes[:1])), self._size(rest))
        return self._sizes[size]


def _label(size: int | Size | None) -> int | str | None:
    return "*".join([str(size.factor)] * (size.factor > 1) + list(size.axes)) if isinstance(size, Size) else size
