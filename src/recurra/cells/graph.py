"""The step graph: what one sequence's row of numbers goes through in one step.

Slicing and joining leave no trace here. A `Row` is a list of nodes side by side, and a slice is pushed down to the
inputs and weights, so `sigmoid(gates[:, :n])` and `sigmoid(gates)[:, :n]` are the same node.
"""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple


class Matrix(NamedTuple):
    """A strided (inputs, outputs) window on a weight. Offsets and strides count elements."""

    source: int
    offset: int
    input_stride: int
    output_stride: int


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """`width` numbers for each sequence.

    op       args                 detail
    input    -                    (name, first column); the names are x, state0.., output_grad and state_grad0..
    constant -                    its value
    vector   -                    (weight source, offset)
    product  the operand's nodes  (Matrix, first column)
    reduce   one wide node        add or maximum
    spread   one node of width 1  -
    other    nodes of its width   - (a pointwise function; conditions are 0 or 1)
    """

    op: str
    width: int
    args: tuple["Node", ...]
    detail: Any
    order: int
    inputs: frozenset[str]

    @property
    def is_recurrent(self) -> bool:
        return bool(self.inputs - {"x"})

    @property
    def is_gradient(self) -> bool:
        return any("grad" in name for name in self.inputs)

    def equals(self, value: float) -> bool:
        return self.op == "constant" and self.detail == value


Row = tuple[Node, ...]


def width_of(row: Row) -> int:
    return sum(node.width for node in row)


def rounded_up(width: int, multiple: int) -> int:
    return -(-width // multiple) * multiple


def columns_of(row: Row) -> Iterator[tuple[int, Node]]:
    """Each node with the column at which it starts."""
    return zip(accumulate((node.width for node in row), initial=0), row, strict=False)


def runs_of(row: Row) -> Iterator[tuple[int, Row]]:
    """Split a row where it turns from input-only to recurrent work or back, as `cat([h, x])` does."""
    column = 0
    for _, nodes in groupby(row, key=lambda node: node.is_recurrent):
        run = tuple(nodes)
        yield column, run
        column += width_of(run)


def spans_of(products: Iterable[Node]) -> list[tuple[Matrix, int, int]]:
    """The fewest runs of weight columns, as (matrix, start, stop), that cover these products of one operand."""
    spans: list[tuple[Matrix, int, int]] = []
    for matrix, start, stop in sorted((*node.detail, node.detail[1] + node.width) for node in products):
        if spans and spans[-1][0] == matrix and start <= spans[-1][2]:
            spans[-1] = (matrix, spans[-1][1], max(stop, spans[-1][2]))
        else:
            spans.append((matrix, start, stop))
    return spans


def ancestors(roots: Iterable[Node], stop_at: Container[Node] = ()) -> list[Node]:
    """The roots and all that they are computed from, arguments first."""
    found: set[Node] = set()
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if node not in found:
            found.add(node)
            if node not in stop_at:
                waiting.extend(node.args)
    return sorted(found, key=lambda node: node.order)


class Graph:
    """Makes nodes, each distinct one once."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._slices: dict[tuple[Node, int, int], Node] = {}

    def node(self, op: str, width: int, args: Row = (), detail: Any = None) -> Node:
        key = (op, width, args, detail)
        if key not in self._nodes:
            own = {detail[0]} if op == "input" else set()
            inputs = frozenset(own.union(*(arg.inputs for arg in args)))
            self._nodes[key] = Node(op, width, args, detail, len(self._nodes), inputs)
        return self._nodes[key]

    def constant(self, value: float, width: int) -> Row:
        return (self.node("constant", width, detail=float(value)),)

    def spread(self, node: Node, width: int) -> Node:
        if node.op == "constant":
            return self.constant(node.detail, width)[0]
        return node if width == 1 else self.node("spread", width, (node,))

    def slice(self, row: Row, start: int, stop: int) -> Row:
        spans = ((node, max(start - at, 0), min(stop - at, node.width)) for at, node in columns_of(row))
        return tuple(self._slice_node(node, low, high - low) for node, low, high in spans if low < high)

    def map(self, op: str, *rows: Row) -> Row:
        """Apply a pointwise function to rows of one width."""
        edges = sorted({at for row in rows for at, _ in columns_of(row)} | {width_of(rows[0])})
        return tuple(self._map_nodes(op, *(self.slice(row, *span)[0] for row in rows)) for span in pairwise(edges))

    def reduce(self, op: str, row: Row) -> Row:
        parts = [(node if node.width == 1 else self.node("reduce", 1, (node,), op),) for node in row]
        return self.fold(op, parts)

    def product(self, row: Row, matrix: Matrix, width: int) -> Row:
        """`row @ matrix`, with the input's share apart from the state's so that it can leave the recurrence."""
        terms = [
            (self.node("product", width, run, (matrix._replace(offset=matrix.offset + at * matrix.input_stride), 0)),)
            for at, run in runs_of(row)
            if not all(node.equals(0) for node in run)
        ]
        return self.fold("add", terms or [self.constant(0, width)])

    def fold(self, op: str, rows: Iterable[Row]) -> Row:
        return reduce(partial(self.map, op), rows)

    def _map_nodes(self, op: str, *args: Node) -> Node:
        # Autograd pads the gradients of slices with zeros and adds them up; those additions vanish here.
        neutral = {"add": 0, "mul": 1}.get(op)
        if neutral is not None:
            for kept, other in (args, args[::-1]):
                if other.equals(neutral):
                    return kept
        return self.node(op, args[0].width, args)

    def _slice_node(self, node: Node, start: int, width: int) -> Node:
        if width == node.width:
            return node
        key = (node, start, width)
        if key not in self._slices:
            if node.op in ("input", "vector", "product"):
                part = self.node(node.op, width, node.args, (node.detail[0], node.detail[1] + start))
            elif node.op in ("constant", "spread"):
                part = self.spread(node.args[0] if node.args else node, width)
            else:
                part = self.node(node.op, width, tuple(self._slice_node(arg, start, width) for arg in node.args))
            self._slices[key] = part
        return self._slices[key]
