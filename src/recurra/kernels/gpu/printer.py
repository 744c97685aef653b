"""What both kinds of scan kernel print alike: their arguments, and a step's nodes for a tile of sequences."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from recurra.cells.graph import Node, width_of
from recurra.kernels.gpu.plan import Place, Plan

SIZES = ("steps", "batch", "step_rows", "sequence_rows", "first_direction", "directions")
_SHARED = ("lengths", "starts", "resets", "counters", "OUTPUT: tl.constexpr", "PRECISION: tl.constexpr")
_RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
EXPRESSIONS = {
    **{op: f"{{}} {sign} {{}}" for op, sign in {"add": "+", "sub": "-", "mul": "*", "div": "/"}.items()},
    **{op: f"({{}} {relation} {{}}).to(tl.float32)" for op, relation in _RELATIONS.items()},
    **{op: f"tl.{op}({{}})" for op in ("abs", "sqrt", "exp", "log", "erf", "sin", "cos", "floor")},
    **{op: f"{op}({{}})" for op in ("sigmoid", "tanh", "expm1", "log1p")},
    **{op: f"tl.{op}({{}}, {{}}, propagate_nan=tl.PropagateNan.ALL)" for op in ("maximum", "minimum")},
    "neg": "{} * -1.0",
    "where": "tl.where({} != 0, {}, {})",
}


class Printed(NamedTuple):
    """A kernel's source, and what its launch must know."""

    source: str
    pointers: tuple[str, ...]  # each direction has its own: tables, `work`, and sources as matrix0.. or vector0..
    warps: int
    rows: int  # sequences in a tile
    work_width: int  # each sequence's floats in `work`, which begin with its state
    items: int = 0  # in a spread scan, the pieces of one step of one tile


def padded(width: int, least: int = 1) -> int:
    """Triton's tensors come in powers of two."""
    return max(1 << (width - 1).bit_length(), least)


class Printer:
    """Values are (rows, columns), or (columns,) for a tile of one sequence. Columns past a node's width hold junk.

    The printed code relies on `row` and `live`, from `locate`, and on `sequence` and `inside` (the batch).
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, self.rows = plan, 1
        self._lines: list[str] = []
        self._indent = 1
        self._numbers = {node: number for number, node in enumerate(plan.nodes)}
        self._spans: dict[int, int] = {}
        pointers = [place.table for place in (*plan.loads.values(), *(place for _, place in plan.stores))]
        pointers += [f"matrix{node.detail[0].source}" for node in plan.computed("product")]
        pointers += [f"vector{node.detail[0]}" for node in plan.computed("vector")]
        self.pointers = ("work", *dict.fromkeys(pointers))

    def source(self) -> str:
        arguments = [*SIZES, *_SHARED, *(f"{name}_{side}" for side in "ab" for name in self.pointers)]
        return "\n".join([f"def scan({', '.join(arguments)}):", *self._lines, ""])

    def line(self, *lines: str) -> None:
        self._lines += ["    " * self._indent + line for line in lines]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(header)
        self._indent += 1
        yield
        self._indent -= 1

    def name(self, node: Node) -> str:
        return f"v{self._numbers[node]}"

    def choose_direction(self, second: str) -> None:
        """One launch runs both directions. `descending` says which way in time this pass walks."""
        self.line(*(f"{name} = tl.where({second} == 0, {name}_a, {name}_b)" for name in self.pointers))
        self.line(f"reverse = first_direction + {second}", f"descending = reverse != {int(self.plan.is_backward)}")

    def choose_sequences(self, first: str, rows: int) -> None:
        self.rows = rows
        self.line(f"sequence = ({first}).to(tl.int64)" + (f" + tl.arange(0, {rows})[:, None]" if rows > 1 else ""))
        self.line("inside = tl.where(sequence < batch, True, False)")
        self.line("length = length_of(sequence, batch, steps, lengths)")

    def choose_columns(self, width: int, span: int, first: str = "0") -> None:
        """Nodes of this width are worked on `span` columns at a time."""
        self._spans[width] = span
        self.line(f"columns{width} = {first} + tl.arange(0, {span})" + ("[None, :]" if self.rows > 1 else ""))
        self.line(f"real{width} = columns{width} < {width}")

    def locate(self, walked: str, longest: str, prefix: str = "") -> None:
        time = f"tl.where(descending, {longest} - 1 - {walked}, {walked})"
        where = "reverse, sequence, length, step_rows, sequence_rows, starts, resets"
        self.line(f"{prefix}row, {prefix}live, {prefix}cut = locate({time}, {where})")

    def shape(self, width: int) -> str:
        return f"({self.rows}, {self._spans[width]})" if self.rows > 1 else f"({self._spans[width]},)"

    def address(self, place: Place, width: int, row: str = "row") -> str:
        stride = "OUTPUT" if place.table == "output" else self.plan.widths[place.table]
        return f"{place.table} + {row} * {stride} + {place.column} + columns{width}"

    def loaded(self, node: Node, prefix: str = "") -> str:
        address = self.address(self.plan.loads[node], node.width, f"{prefix}row")
        return f"tl.load({address}, mask={prefix}live & real{node.width}, other=0.0)"

    def store(self, node: Node, place: Place) -> None:
        self.line(f"tl.store({self.address(place, node.width)}, {self.name(node)}, mask=live & real{node.width})")

    def weights(self, product: Node, index: int, inputs: str, outputs: str) -> str:
        """The load, at these indices, of the weights that one node of a product's operand meets."""
        matrix, first = product.detail
        start = matrix.offset + width_of(product.args[:index]) * matrix.input_stride + first * matrix.output_stride
        offsets = f"({inputs} * {matrix.input_stride} + {outputs} * {matrix.output_stride})"
        mask = f"({inputs} < {product.args[index].width}) & ({outputs} < {product.width})"
        return f"tl.load(matrix{matrix.source} + {start} + {offsets}, mask={mask}, other=0.0)"

    def cleaned(self, node: Node, filler: float = 0.0) -> str:
        """A node without the junk, for work that mixes its columns."""
        if self._spans[node.width] == node.width:
            return self.name(node)
        return f"tl.where(real{node.width}, {self.name(node)}, {_number(filler)})"

    def compute(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.line(f"{self.name(node)} = {self.expression(node)}")

    def expression(self, node: Node) -> str:
        shape = self.shape(node.width)
        if node.op == "constant":
            return f"tl.full({shape}, {_number(node.detail)}, tl.float32)"
        if node.op == "vector":
            address = f"vector{node.detail[0]} + {node.detail[1]} + columns{node.width}"
            return f"tl.broadcast_to(tl.load({address}, mask=real{node.width}, other=0.0).to(tl.float32), {shape})"
        if node.op == "spread":
            return f"tl.broadcast_to({self.name(node.args[0])}, {shape})"
        if node.op == "reduce" and node.detail == "add":
            return f"tl.sum({self.cleaned(node.args[0])}, -1, keep_dims=True)"
        if node.op == "reduce":
            return f"row_maximum({self.cleaned(node.args[0], -math.inf)})"
        return EXPRESSIONS[node.op].format(*map(self.name, node.args))


def _number(value: float) -> str:
    return repr(value) if math.isfinite(value) else f"float('{value}')"
