"""The scan for weights that one multiprocessor cannot hold: every step is spread over all of them, in one launch.

A step is a list of items, each a tile of work that may need the items of earlier stages. Programs draw the items by
ticket, in order. An item waits only for items with lower tickets, which running programs already hold, so the scan
ends however few programs the GPU runs at once. There is no barrier for all programs, which would hang if it ran few.
"""

from contextlib import nullcontext
from itertools import groupby

from recurra.cells.graph import Node
from recurra.kernels.gpu.items import Items, Work, cut_into_items
from recurra.kernels.gpu.plan import Plan
from recurra.kernels.gpu.printer import Printed, Printer, padded

TILE_ROWS = 32
COUNTER_SPACING = 16  # words: each counter has a cache line to itself
_TERMS_A_LOOP = 4  # matmuls that share a loop hide each other's latency, and each takes shared memory


def spread_kernel(plan: Plan) -> Printed:
    work = cut_into_items(plan, TILE_ROWS)
    printer = _Spread(plan, work)
    widest = max((node.width for items in work.items if not items.tile for node in items.nodes), default=0)
    return Printed(printer.source(), printer.pointers, 8 if widest > 512 else 4, TILE_ROWS, work.width, work.count)


class _Spread(Printer):
    """`counters` holds the next ticket and then, for each direction of each tile of sequences, its finished items."""

    def __init__(self, plan: Plan, work: Work) -> None:
        super().__init__(plan)
        self._work = work
        draw = "tl.atomic_add(counters, 1, sem='relaxed')"
        self.line(f"groups = (batch + {TILE_ROWS - 1}) // {TILE_ROWS} * directions", f"ticket = {draw}")
        self.line("longest = steps_needed(batch, steps, lengths)")
        with self.block(f"while ticket < longest.to(tl.int64) * groups * {work.count}:"):
            self.line("group = (ticket % groups).to(tl.int32)", "turn = ticket // groups")
            self.line(f"walked = (turn // {work.count}).to(tl.int32)", f"item = (turn % {work.count}).to(tl.int32)")
            self.line(f"finished = counters + (1 + group) * {COUNTER_SPACING}")
            # Steps take turns with two copies of the state, so that no item overwrites what another has yet to read.
            self.line(f"old = walked % 2 * {plan.state_size}", f"new = (1 - walked % 2) * {plan.state_size}")
            self.choose_direction("group % directions")
            for items in work.items:
                with self.block(f"if (item >= {items.first}) & (item < {items.first + items.count}):"):
                    self._print_items(items)
            self.line("tl.debug_barrier()", "tl.atomic_add(finished, 1, sem='release')", f"ticket = {draw}")

    def _print_items(self, items: Items) -> None:
        plan, first_sequence, index = self.plan, f"group // directions * {TILE_ROWS}", f"(item - {items.first})"
        if items.tile:
            self.choose_sequences(first_sequence, TILE_ROWS)
        else:
            self.choose_sequences(f"{first_sequence} + {index}", 1)
        for width in dict.fromkeys(node.width for node in items.nodes):
            if width == items.width:
                self.choose_columns(width, items.tile, f"{index} * {items.tile}")
            else:
                self.choose_columns(width, padded(width))
        self.locate("walked", "longest")
        self.line(f"own = work + sequence * {self._work.width}")
        loads = [node for node in items.nodes if node in plan.loads]
        self.line(*(f"{self.name(node)} = {self.loaded(node)}.to(tl.float32)" for node in loads))
        needed = f"turn - item + {items.waits_for}"
        self.line("seen = tl.atomic_add(finished, 0, sem='acquire')")
        with self.block(f"while seen < {needed}:"):
            self.line("seen = tl.atomic_add(finished, 0, sem='acquire')")
        self.line("tl.debug_barrier()")
        with nullcontext() if items.tile else self.block("if inside:"):
            self._print_work(items, loads)

    def _print_work(self, items: Items, loads: list[Node]) -> None:
        plan = self.plan
        stored = [node for node in items.nodes if node in plan.state or node in items.reads]
        self.line(*(f"{self.name(node)} = {self._read(node, f'columns{node.width}')}" for node in stored))
        products = [node for node in items.nodes if node.op == "product" and node not in loads + stored]
        self._multiply(products, items)
        self.compute(node for node in items.nodes if node not in {*loads, *stored, *products})
        for node, place in items.stores:
            self.store(node, place)
        for node in items.writes:
            self._write(str(self._work.columns[node]), node.width, self.name(node))
        for node, column in items.new_state:
            before = self._load(f"old + {column}", f"columns{node.width}", node.width, "inside & ~live")
            value = f"tl.where(live, {self.name(node)}, {before})"
            self._write(f"new + {column}", node.width, f"tl.where(cut, 0.0, {value})" if plan.is_backward else value)

    def _multiply(self, products: list[Node], items: Items) -> None:
        def depth(term: tuple[Node, int]) -> int:
            return term[0].args[term[1]].width

        terms = sorted(((product, index) for product in products for index in range(len(product.args))), key=depth)
        for width, group in groupby(terms, depth):
            alike = list(group)
            for at in range(0, len(alike), _TERMS_A_LOOP):
                self._print_loop(alike[at : at + _TERMS_A_LOOP], width, items)
        for product in products:
            name = self.name(product)
            self.line(f"{name} = {' + '.join(f'{name}_sum{index}' for index in range(len(product.args)))}")

    def _print_loop(self, terms: list[tuple[Node, int]], depth: int, items: Items) -> None:
        operands = dict.fromkeys(product.args[index] for product, index in terms)
        # Several operands take more shared memory, and rows that allow no wide loads take more registers.
        block = min(padded(depth, 16), 64 if len(operands) == 1 and depth % 4 == 0 else 32)
        sums = [f"{self.name(product)}_sum{index}" for product, index in terms]
        self.line(*(f"{name} = tl.full({self.shape(items.width)}, 0.0, tl.float32)" for name in sums))
        inputs = f"(start + tl.arange(0, {block}))"
        with self.block(f"for start in range(0, {depth}, {block}):"):
            self.line(*(f"{self.name(node)}_part = {self._read(node, f'{inputs}[None, :]')}" for node in operands))
            for name, (product, index) in zip(sums, terms, strict=True):
                self.line(f"weights = {self.weights(product, index, f'{inputs}[:, None]', f'columns{items.width}')}")
                operand = f"rounded({self.name(product.args[index])}_part, PRECISION).to(weights.dtype)"
                self.line(f"{name} = tl.dot({operand}, rounded(weights, PRECISION), {name}, input_precision=PRECISION)")

    def _read(self, node: Node, columns: str) -> str:
        plan = self.plan
        if node not in plan.state:
            return self._load(str(self._work.columns[node]), columns, node.width, "inside")
        if plan.state[node] >= plan.carried_size:
            return self._load(str(plan.state[node]), columns, node.width, "inside")
        rows = "inside" if plan.is_backward else "inside & ~cut"
        return self._load(f"old + {plan.state[node]}", columns, node.width, rows)

    def _load(self, start: str, columns: str, width: int, rows: str) -> str:
        """Another multiprocessor wrote these, so they are read past this one's cache."""
        mask = f"{rows} & ({columns} < {width})"
        return f"tl.load(own + {start} + {columns}, mask={mask}, other=0.0, cache_modifier='.cg')"

    def _write(self, start: str, width: int, value: str) -> None:
        self.line(f"tl.store(own + {start} + columns{width}, {value}, mask=inside & real{width})")
