"""Orders a graph's nodes into matmuls and sweeps, and gives each stored value a place."""

from collections import defaultdict
from collections.abc import Iterable

from recurra.cells.graph import Node, Row, ancestors, columns_of, rounded_up, spans_of, width_of
from recurra.kernels.cpu.stages import Arena, Columns, Matmul, Phase, Place, Stage, Sweep

# Within a phase, each matmul or sum makes its result one tick later than its operand.
Time = tuple[Phase, int]
_FREE = ("constant", "vector", "spread")


class Scheduler:
    """Call `provide` for what is given, `plan` with all that is wanted, `store` to say where, and then `finish`."""

    def __init__(self, alignment: int) -> None:
        self.widths = [0] * len(Arena)
        self._alignment = alignment
        self._places: dict[Node, list[Place]] = defaultdict(list)
        self._times: dict[Node, Time] = {}
        self._rows: dict[tuple[Row, Arena], Place] = {}
        self._stores: dict[Time, list[tuple[Node, Place]]] = defaultdict(list)
        self._matmuls: dict[Time, list[Matmul]] = defaultdict(list)
        self._computed_by: dict[Node, tuple[Phase, Sweep]] = {}

    def allocate(self, arena: Arena, width: int) -> Place:
        place = Place(arena, self.widths[arena])
        self.widths[arena] += self._aligned(width)
        return place

    def provide(self, node: Node, place: Place) -> None:
        self._places[node].append(place)
        self._times[node] = (Phase.STEP if place.arena == Arena.STEP else Phase.BEFORE, 0)

    def plan(self, each_step: Iterable[Node], deferrable: Iterable[Node] = ()) -> None:
        """Time every node. Matmuls that only `deferrable` needs wait for the end of the block."""
        given = set(self._times)
        urgent = set(ancestors(each_step, given))
        nodes = [node for node in ancestors([*urgent, *deferrable], given) if node not in given]
        products: dict[tuple[Time, Row], list[Node]] = defaultdict(list)
        for node in nodes:
            time = max((self._times[arg] for arg in node.args), default=(Phase.BEFORE, 0))
            if node.op == "product":
                time = time if node in urgent else max(time, (Phase.AFTER, 0))
                products[time, node.args].append(node)
            elif node.op == "reduce":
                self._stores[time].append((node, self.allocate(Arena.BLOCK, 1)))
            self._times[node] = (time[0], time[1] + (node.op in ("product", "reduce")))
        operand_arena = Arena.BLOCK if len(urgent - given) < len(nodes) else Arena.STEP
        for (time, operand), group in products.items():
            self._add_matmul(time, operand, group, operand_arena if time[0] == Phase.STEP else Arena.BLOCK)
        for node in nodes:
            if self._times[node][0] == Phase.AFTER:
                for arg in node.args:
                    if self._times[arg][0] == Phase.STEP and node.op != "product":
                        self.store((arg,), Arena.BLOCK)

    def store(self, row: Row, arena: Arena, copy: bool = False) -> Place:
        """A place where the row lies side by side, and lasts as long as `arena` does."""
        if not copy and (place := self._find(row, arena)) is not None:
            return place
        place = self._rows[row, arena] = self.allocate(arena, width_of(row))
        for column, node in columns_of(row):
            time = max(self._times[node], (Phase.STEP, 0)) if arena == Arena.STEP else self._times[node]
            self._stores[time].append((node, place.shifted(column)))
        return place

    def finish(self, tape: dict[Node, Place]) -> dict[Phase, list[Stage]]:
        """`tape` nodes are stored by whichever sweep computes them, or else by the step's last."""
        stages: dict[Phase, list[Stage]] = {phase: [] for phase in Phase}
        unsaved = dict(tape)
        last = max([(Phase.STEP, 0), *(time for time in self._times.values() if time[0] == Phase.STEP)])
        for time in sorted({*self._stores, *self._matmuls, last}):
            stores = self._stores[time]
            if time == last:
                stores, unsaved = stores + list(unsaved.items()), {}
            sweeps: dict[int, Sweep] = {}
            for node, place in stores:
                width = node.args[0].width if node.op == "reduce" and not self._places[node] else node.width
                sweeps.setdefault(width, Sweep(width)).stores.append((node, place))
            for sweep in sweeps.values():
                self._connect(sweep, time[0], unsaved)
            stages[time[0]] += [*sweeps.values(), *self._matmuls[time]]
        return stages

    def _aligned(self, width: int) -> int:
        return rounded_up(width, self._alignment)

    def _find(self, row: Row, arena: Arena) -> Place | None:
        for (stored, stored_in), place in self._rows.items():
            if stored == row and stored_in <= arena:
                return place
        for start in self._places[row[0]]:
            if start.arena <= arena and all(start.shifted(at) in self._places[node] for at, node in columns_of(row)):
                return start
        return None

    def _add_matmul(self, time: Time, operand: Row, products: list[Node], operand_arena: Arena) -> None:
        """One matmul serves every product of an operand, whether chunks of one weight or four separate Linears."""
        spans = spans_of(products)
        width = sum(self._aligned(stop - start) for _, start, stop in spans)
        result = self.allocate(Arena.STEP if time[0] == Phase.STEP else Arena.BLOCK, width)
        weights, column = [], 0
        for matrix, start, stop in spans:
            first = matrix._replace(offset=matrix.offset + start * matrix.output_stride)
            weights.append(Columns(first, stop - start, column))
            for node in products:
                if node.detail[0] == matrix and start <= node.detail[1] < stop:
                    self._places[node].append(result.shifted(column + node.detail[1] - start))
            column += self._aligned(stop - start)
        operand_place = self.store(operand, operand_arena)
        self._matmuls[time].append(Matmul(operand_place, width_of(operand), tuple(weights), result, width))

    def _connect(self, sweep: Sweep, phase: Phase, unsaved: dict[Node, Place]) -> None:
        """Load what earlier stages made, having them store it if they did not, and compute the rest here."""
        waiting, seen = [node for node, _ in sweep.stores], set()
        while waiting:
            node = waiting.pop()
            if node in seen:
                continue
            seen.add(node)
            places = [place for place in self._places[node] if phase == Phase.STEP or place.arena != Arena.STEP]
            if not places and node in self._computed_by:
                earlier_phase, earlier = self._computed_by[node]
                places = [
                    self.allocate(Arena.STEP if earlier_phase == phase == Phase.STEP else Arena.BLOCK, node.width)
                ]
                earlier.stores.append((node, places[0]))
                self._places[node] += places
            if places:
                sweep.loads[node] = places[0]
                continue
            waiting += node.args
            if node.op not in _FREE:
                self._computed_by[node] = (phase, sweep)
            if node in unsaved:
                sweep.stores.append((node, unsaved.pop(node)))
        for node, place in sweep.stores:
            self._places[node].append(place)
