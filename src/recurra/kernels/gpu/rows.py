"""The work around the scan, done by torch on all steps at once: mostly large matmuls."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, float32

from recurra.cells.graph import Node, Row, width_of
from recurra.cells.program import BatchSum
from recurra.kernels.gpu.plan import Place, Plan


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """In float32, whatever the operands' precision."""
    if left.dtype is float32 or left.is_cpu:  # on a CPU this serves Triton's interpreter, and mm has no out_dtype
        return torch.mm(left.float(), right.float())
    return torch.mm(left, right, out_dtype=float32)


class Rows:
    """Evaluates nodes as (rows, width) tensors. `present` (rows, 1) marks the rows that are not padding."""

    def __init__(self, plan: Plan, sources: Sequence[Any], tables: dict[str, Tensor], present: Tensor | None) -> None:
        self.plan, self.sources, self.tables, self.present = plan, sources, tables, present
        self._x = tables["x"]
        self._values: dict[Node, Tensor] = {}
        self._matrices: dict[int, Tensor] = {}
        self._summands: dict[Row, Tensor] = {}
        self.kept: dict[Row, Place] = {}  # filled once the scan has run

    def pointer(self, name: str) -> Tensor:
        """What a kernel means by one of its arguments."""
        if name in self.tables:
            return self.tables[name]
        source = int(name.removeprefix("matrix").removeprefix("vector"))
        return self._matrix(source) if name.startswith("matrix") else self.sources[source]

    def _matrix(self, source: int) -> Tensor:
        """A source in the precision of matmuls."""
        if source not in self._matrices:
            self._matrices[source] = self.sources[source].to(self._x.dtype)
        return self._matrices[source]

    def value(self, node: Node) -> Tensor:
        if node not in self._values:
            self._values[node] = self.row((node,)).float() if self._place_of((node,)) else self._computed(node)
        return self._values[node]

    def row(self, row: Row) -> Tensor:
        if place := self._place_of(row):
            return self.tables[place.table].narrow(1, place.column, width_of(row))
        return self.value(row[0]) if len(row) == 1 else torch.cat([self.row((node,)) for node in row], 1)

    def without_padding(self, row: Row) -> Tensor:
        """Zeros in the padding, where the caller's tensors may hold anything."""
        place = self._place_of(row)
        if self.present is None or place and place.table not in ("x", "output"):
            return self.row(row)
        return torch.where(self.present, self.row(row), 0)

    def batch_sum(self, total: BatchSum) -> Tensor:
        if total.is_plain:
            return self.without_padding(total.right).sum(0, dtype=float32).view(total.shape)
        return matmul(self._summand(total.left).t(), self._summand(total.right)).view(total.shape)

    def _summand(self, row: Row) -> Tensor:
        if row not in self._summands:
            self._summands[row] = self.without_padding(row).to(self._x.dtype)
        return self._summands[row]

    def _place_of(self, row: Row) -> Place | None:
        return self.kept.get(row) or (self.plan.given.get(row[0]) if len(row) == 1 else None)

    def _computed(self, node: Node) -> Tensor:
        shape = (len(self._x), node.width)
        if node in self.plan.wholes:
            whole, column = self.plan.wholes[node]
            return self.value(whole).narrow(1, column, node.width)
        if node.op == "product":
            (source, offset, *strides), first = node.detail
            base = self._matrix(source)
            start = base.storage_offset() + offset + first * strides[1]
            weight = base.as_strided((width_of(node.args), node.width), strides, start)
            return matmul(self.row(node.args).to(self._x.dtype), weight)
        if node.op == "vector":
            base = self.sources[node.detail[0]]
            return base.as_strided((node.width,), (1,), base.storage_offset() + node.detail[1]).float().expand(shape)
        if node.op == "constant":
            return self._x.new_full((), node.detail, dtype=float32).expand(shape)
        args = [self.value(arg) for arg in node.args]
        if node.op == "spread":
            return args[0].expand(shape)
        if node.op == "reduce":
            return args[0].sum(1, keepdim=True) if node.detail == "add" else args[0].amax(1, keepdim=True)
        if node.op == "where":
            args[0] = args[0] != 0
        return getattr(torch, node.op)(*args).float()
