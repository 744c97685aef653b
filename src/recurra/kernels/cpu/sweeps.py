"""Prints a cell's pointwise stages as vector loops."""

import math
from collections.abc import Sequence
from functools import reduce

from llvmlite import ir

from recurra.cells.graph import Node, ancestors
from recurra.kernels.cpu.functions import FUNCTIONS
from recurra.kernels.cpu.stages import Place, Sweep
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.vector import INT, POINTER, Code, Vector

_NEUTRAL = {"add": 0, "maximum": -math.inf}


def describe(sweeps: Sequence[Sweep], strides: Sequence[int]) -> str:
    """All that `print_sweeps` depends on, far sooner than it."""
    parts: list[object] = [tuple(strides)]
    for sweep in sweeps:
        index = {node: at for at, node in enumerate(_nodes(sweep))}
        for node in index:
            parts.append(
                (node.width, sweep.loads.get(node) or (node.op, node.detail, [index[arg] for arg in node.args]))
            )
        parts.append((sweep.width, [(index[node], place) for node, place in sweep.stores]))
    return repr(parts)


def print_sweeps(target: Target, sweeps: Sequence[Sweep], strides: Sequence[int]) -> str:
    """Functions `sweep0`.. of (first tape row, first block row, first step row, the sources' addresses, rows)."""
    module = ir.Module()
    for index, sweep in enumerate(sweeps):
        code = Code(module, f"sweep{index}", [POINTER] * 4 + [INT])
        _Printer(code, sweep, strides, target).print()
        code.ret_void()
    return str(module)


def _nodes(sweep: Sweep) -> list[Node]:
    return ancestors((node for node, _ in sweep.stores), sweep.loads)


class _Printer:
    def __init__(self, code: Code, sweep: Sweep, strides: Sequence[int], target: Target) -> None:
        self.code, self.sweep, self.strides, self.lanes = code, sweep, strides, target.lanes
        nodes = _nodes(sweep)
        self.reductions = [node for node in nodes if node.op == "reduce" and node not in sweep.loads]
        self.narrow = [node for node in nodes if node.width == 1 and node not in self.reductions]
        self.wide = [node for node in nodes if node.width > 1]
        self.values: dict[Node, Vector] = {}
        self.sources = {
            node.detail[0]: code.load(code.gep(code.args[3], [INT(node.detail[0])], source_etype=POINTER), typ=POINTER)
            for node in nodes
            if node.op == "vector"
        }

    def print(self) -> None:
        code, width = self.code, self.sweep.width
        # Two vectors at a time: one alone waits on its own long chain of dependent instructions.
        chunk = 2 * self.lanes
        with code.loop(code.args[4]) as row:
            self.rows = [code.at(arena, row, stride) for arena, stride in zip(code.args, self.strides, strict=False)]
            self._compute(self.narrow, 0, 1)
            self.totals = {
                node: code.variable(code.constant(_NEUTRAL[node.detail], self.lanes)) for node in self.reductions
            }
            if self.wide:
                with code.loop(width // chunk) as index:
                    self._print_columns(code.mul(index, INT(chunk)), chunk, chunk)
                if rest := width % chunk:
                    self._print_columns(width - rest, chunk if rest > self.lanes else self.lanes, rest)
            for node, (total, _) in self.totals.items():
                self.values[node] = total().folded(FUNCTIONS[node.detail])
            self._store(self.narrow + self.reductions, 0)

    def _print_columns(self, column: ir.Value | int, lanes: int, count: int) -> None:
        mask = self.code.first_lanes(count, lanes) if count < lanes else None
        self._compute(self.wide, column, lanes, mask)
        self._store(self.wide, column, mask)
        for node, (total, set_total) in self.totals.items():
            terms = self.values[node.args[0]]
            terms = terms if mask is None else terms.like(_NEUTRAL[node.detail]).replaced(mask, terms)
            parts = [terms.shuffled(range(at, at + self.lanes)) for at in range(0, lanes, self.lanes)]
            set_total(FUNCTIONS[node.detail](total(), reduce(FUNCTIONS[node.detail], parts)))

    def _address(self, place: Place, column: ir.Value | int) -> ir.Value:
        return self.code.at(self.code.at(self.rows[place.arena], place.column), column)

    def _compute(self, nodes: list[Node], column: ir.Value | int, lanes: int, mask: ir.Value | None = None) -> None:
        code, values = self.code, self.values
        for node in nodes:
            if node in self.sweep.loads:
                values[node] = code.read(self._address(self.sweep.loads[node], column), lanes, mask)
            elif node.op == "vector":
                source, offset = node.detail
                values[node] = code.read(code.at(code.at(self.sources[source], offset), column), lanes, mask)
            elif node.op == "constant":
                values[node] = code.constant(node.detail, lanes)
            elif node.op == "spread":
                values[node] = values[node.args[0]].spread(lanes)
            else:
                values[node] = FUNCTIONS[node.op](*(values[arg] for arg in node.args))

    def _store(self, nodes: list[Node], column: ir.Value | int, mask: ir.Value | None = None) -> None:
        for node, place in self.sweep.stores:
            if node in nodes:
                self.code.write(self._address(place, column), self.values[node], mask)
