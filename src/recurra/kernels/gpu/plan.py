"""Divides a pass between the scan kernel and large matmuls around it, and lays out the tables that join them.

A table has a row for each step of each sequence, in the input's order:

x, output   the caller's tensors; in the backward pass, `output` is its gradient
early0..    products and sums that need no state, made before the scan
tape        what the forward scan saves
operands    what the backward scan leaves for matmuls, in the input's precision
values      what it leaves for other work, in float32
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import NamedTuple

from recurra.cells.graph import Node, Row, ancestors, columns_of, rounded_up, spans_of, width_of
from recurra.cells.program import StepProgram
from recurra.kernels.tape import nodes_to_save

ALIGNMENT = 16  # elements; rows that start on such a boundary are read by wide loads
COSTLY = ("product", "reduce")


class Place(NamedTuple):
    table: str
    column: int

    def shifted(self, columns: int) -> "Place":
        return Place(self.table, self.column + columns)


class Plan:
    """One pass. The state's entries lie side by side, carried ones first, each from its column in `state_columns`."""

    def __init__(self, is_backward: bool, state_widths: Sequence[int], new_state: Sequence[Row]) -> None:
        self.is_backward, self.state_widths, self.carried = is_backward, state_widths, len(new_state)
        *self.state_columns, self.state_size = accumulate((rounded_up(n, ALIGNMENT) for n in state_widths), initial=0)
        self.carried_size = [*self.state_columns, self.state_size][self.carried]
        self.new_state = [
            (node, start + column)
            for start, row in zip(self.state_columns, new_state, strict=False)
            for column, node in columns_of(row)
        ]
        self.widths: dict[str, int] = {}
        self.given: dict[Node, Place] = {}  # what lies in a table before the pass begins
        self.early: dict[str, Node] = {}
        # The kernel computes `nodes`, from `state` and `loads`.
        self.nodes: list[Node] = []
        self.state: dict[Node, int] = {}
        self.loads: dict[Node, Place] = {}
        self.stores: list[tuple[Node, Place]] = []
        self.kept: dict[Row, Place] = {}  # rows that can be read once it has run
        self.wholes: dict[Node, tuple[Node, int]] = {}  # for each product outside it, the one that it is a slice of

    def keep(self, row: Row, table: str) -> Place:
        place = self.kept[row] = Place(table, self.widths.get(table, 0))
        self.widths[table] = place.column + rounded_up(width_of(row), ALIGNMENT)
        self.stores += [(node, place.shifted(column)) for column, node in columns_of(row)]
        return place

    def provide(self, roots: Iterable[Node], tables: Mapping[str, str]) -> None:
        for node in ancestors(roots, self.given):
            if node.op == "input" and node.detail[0] in tables:
                self.given[node] = Place(tables[node.detail[0]], node.detail[1])

    def finish(self, late: Iterable[Node] = ()) -> "Plan":
        roots = [node for node, _ in chain(self.new_state, self.stores)]
        stateful: set[Node] = set()
        for node in ancestors(roots, self.given):
            if node not in self.given and (node.op == "input" or not stateful.isdisjoint(node.args)):
                stateful.add(node)
        early = [node for node in ancestors(roots, self.given) if node.op in COSTLY and node not in stateful]
        early = [node for node in early if node not in self.given]
        self.wholes = _wholes(early) | _wholes(late)
        self.nodes = ancestors(roots, {*self.given, *early})
        tables: dict[Node, str] = {}
        for node in self.nodes:
            if node in self.given:
                self.loads[node] = self.given[node]
            elif node in early:
                whole, column = self.wholes.get(node, (node, 0))
                self.loads[node] = Place(tables.setdefault(whole, f"early{len(tables)}"), column)
            elif node.op == "input":
                entry = int(node.detail[0].removeprefix("state").removeprefix("_grad"))
                self.state[node] = self.state_columns[entry] + node.detail[1]
        self.early = {table: whole for whole, table in tables.items()}
        self.widths |= {table: whole.width for whole, table in tables.items()}
        return self

    def computed(self, op: str) -> list[Node]:
        return [node for node in self.nodes if node.op == op and node not in self.loads]


def plan_passes(program: StepProgram) -> tuple[Plan, Plan | None]:
    """The forward pass and, for a program with gradients, the backward one."""
    forward = Plan(False, program.state_widths, program.new_state)
    forward.widths["x"] = program.input_width
    forward.stores += [(node, Place("output", column)) for column, node in columns_of(program.output)]
    tape = {node: forward.keep((node,), "tape") for node in nodes_to_save(program)}
    forward.provide([*program.forward_roots, *tape], {"x": "x"})
    return forward.finish(), _backward(program, tape, forward.widths.get("tape", 0)) if program.state_grads else None


def _backward(program: StepProgram, tape: dict[Node, Place], tape_width: int) -> Plan:
    plan = Plan(True, [width_of(row) for row in program.state_grads], program.state_grads)
    plan.widths |= {"x": program.input_width, "tape": tape_width}
    plan.given |= tape
    plan.provide(program.gradient_roots, {"x": "x", "output_grad": "output"})
    urgent = set(ancestors(chain(*program.state_grads), plan.given))
    late: dict[Node, None] = {}  # what the next step does not wait for, and the scan cannot do cheaply
    for node in ancestors(program.gradient_roots, plan.given):
        if (
            node not in urgent
            and node not in plan.given
            and (node.op in COSTLY or not late.keys().isdisjoint(node.args))
        ):
            late[node] = None

    def is_made_by_scan(node: Node) -> bool:
        return node.is_recurrent and node not in late and node not in plan.given

    def keep(row: Row, table: str) -> None:
        if row in plan.kept:
            return
        if row and all(map(is_made_by_scan, row)):
            plan.keep(row, table)
        else:
            keep_singly(row)

    def keep_singly(nodes: Iterable[Node]) -> None:
        for node in nodes:
            if is_made_by_scan(node) and (node,) not in plan.kept:
                plan.keep((node,), "values")

    keep_singly(arg for node in late if node.op != "product" for arg in node.args)
    keep_singly(program.input_grad)
    operands = [node.args for node in late if node.op == "product"]
    operands += [row for total in program.batch_sums if not total.is_plain for row in (total.left, total.right)]
    for row in operands:
        keep(row, "operands")
    for total in program.batch_sums:
        keep(total.right, "values")
    return plan.finish(late)


def _wholes(nodes: Iterable[Node]) -> dict[Node, tuple[Node, int]]:
    """One matmul serves all products that are slices of it, such as a layer's gates."""
    by_operand: dict[Row, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.op == "product":
            by_operand[node.args].append(node)
    wholes = {}
    for products in by_operand.values():
        for matrix, start, stop in spans_of(products):
            whole = replace(products[0], width=stop - start, detail=(matrix, start))
            for node in products:
                if node.detail[0] == matrix and start <= node.detail[1] < stop:
                    wholes[node] = whole, node.detail[1] - start
    return wholes
