"""A cell's step program as the body of a Scan. Work on the input alone goes before the Scan, for all steps at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recurra.cells.graph import Node, Row, width_of
from recurra.export.builder import Builder
from recurra.export.pointwise import COMPARISONS, FUNCTIONS, IN_FLOAT64, compare, sigmoid


class RowPrinter:
    """Prints nodes as (..., width). `inputs` names the step's inputs, which all have the same leading axes.

    With an `outer` printer, that one prints what does not depend on the state, and `scanned` lists it as pairs of
    names: outside the body and inside.
    """

    def __init__(
        self, builder: Builder, sources: Sequence[Any], inputs: dict[str, str], outer: "RowPrinter | None" = None
    ) -> None:
        self.builder, self.sources, self.inputs, self.outer = builder, sources, inputs, outer
        self.scanned: list[tuple[str, str]] = []
        self._names: dict[Node, str] = {}

    def row(self, row: Row) -> str:
        return self.builder.concat([self._node(node) if node.inputs else self._repeated(node) for node in row], -1)

    def _repeated(self, node: Node) -> str:
        """A node that is the same for every sequence is otherwise just (width,)."""
        b = self.builder
        leading = b.op("Shape", next(iter(self.inputs.values())), end=-1)
        return b.op("Expand", self._node(node), b.concat([leading, b.ints(1)], 0))

    def _node(self, node: Node) -> str:
        if node not in self._names:
            if self.outer and node.inputs and not node.is_recurrent:
                self._names[node] = self.builder.name("step")
                self.scanned.append((self.outer._node(node), self._names[node]))
            else:
                self._names[node] = self._print(node)
        return self._names[node]

    def _print(self, node: Node) -> str:
        b = self.builder
        if node.op == "input":
            return b.slice(self.inputs[node.detail[0]], -1, node.detail[1], node.detail[1] + node.width)
        if node.op == "constant":
            return b.constant(np.full(node.width, node.detail, np.float32))
        if node.op == "vector":
            return self._weight(node.detail[0], (node.width,), (1,), node.detail[1])
        if node.op == "product":
            (source, offset, *strides), column = node.detail
            matrix = self._weight(source, (width_of(node.args), node.width), strides, offset + column * strides[1])
            if node.inputs:
                return b.op("MatMul", self.row(node.args), matrix)
            return b.op("MatMul", b.concat([self._node(arg) for arg in node.args], -1), matrix)
        return self._function(node, *map(self._node, node.args))

    def _function(self, node: Node, *args: str) -> str:
        b = self.builder
        if node.op == "reduce":
            return b.op("ReduceSum" if node.detail == "add" else "ReduceMax", *args, b.ints(-1))
        if node.op == "spread":
            return b.op("Expand", *args, b.ints(node.width))
        if node.op == "where":
            return b.op("Where", b.cast(args[0], bool), *args[1:])
        if node.op == "sigmoid":
            return sigmoid(b, *args)
        if node.op in COMPARISONS:
            return b.cast(compare(b, node.op, *args), np.float32)
        if node.op in IN_FLOAT64:
            return b.cast(IN_FLOAT64[node.op](b, b.cast(args[0], np.float64)), np.float32)
        return b.op(FUNCTIONS[node.op], *args)

    def _weight(self, source: int, shape: Sequence[int], strides: Sequence[int], offset: int) -> str:
        base = self.sources[source].detach()
        return self.builder.constant(base.as_strided(shape, strides, base.storage_offset() + offset).numpy())
