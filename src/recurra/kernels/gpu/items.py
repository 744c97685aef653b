"""Cuts a step into the items of a spread scan.

A matmul is cut into tiles of columns, and the pointwise work that follows it stays in the same tile. Work that mixes
columns, such as layer norm, is cut by sequence instead. Only products and sums pass between items; whatever else an
item needs, it computes again.
"""

from dataclasses import dataclass

from recurra.cells.graph import Node, ancestors, rounded_up
from recurra.kernels.gpu.plan import ALIGNMENT, COSTLY, Place, Plan

_TILE_COLUMNS = 16  # an LSTM's four sums for a wider tile spill out of the registers


@dataclass
class Items:
    """`count` like items, numbered from `first`, that may start once the step's first `waits_for` are done.

    Each has `tile` columns of the nodes that are `width` wide or, where both are 0, all columns of one sequence.
    """

    first: int
    count: int
    waits_for: int
    width: int
    tile: int
    nodes: list[Node]
    reads: set[Node]  # those of `nodes` that an earlier item made
    writes: list[Node]  # what later items read
    stores: list[tuple[Node, Place]]
    new_state: list[tuple[Node, int]]


class Work:
    """A step's items, and where they leave values for each other: after two copies of the state."""

    def __init__(self, plan: Plan, rows: int) -> None:
        self.items: list[Items] = []
        self.count, self.width = 0, 2 * plan.state_size
        self.columns: dict[Node, int] = {}
        self._plan, self._rows = plan, rows
        self._makers: dict[Node, Items] = {}

    def mixes_columns(self, roots: list[Node], products: list[Node]) -> bool:
        known = {*self._plan.loads, *self._makers, *products}
        nodes = [node for node in ancestors(roots, known) if node not in known]
        spreads = ancestors([node for node in nodes if node.op == "spread"], known)
        return any(node.op == "reduce" for node in nodes) or not set(spreads).isdisjoint(products)

    def add_stage(self, products: list[Node], roots: list[Node], operands: set[Node], by_sequence: bool) -> None:
        plan, waits_for = self._plan, self.count
        known = {*plan.loads, *self._makers}
        for width in [0] if by_sequence else dict.fromkeys(node.width for node in products + roots):
            own = [node for node in roots if width in (0, node.width)]
            nodes = _without_operands(own + [node for node in products if node.width == width], known)
            tile = 0 if by_sequence else _TILE_COLUMNS
            items = Items(
                first=self.count,
                count=self._rows if by_sequence else -(-width // tile),
                waits_for=waits_for,
                width=width,
                tile=tile,
                nodes=nodes,
                reads={node for node in nodes if node in known and node not in plan.loads},
                writes=[],
                stores=[(node, place) for node, place in plan.stores if node in own],
                new_state=[(node, column) for node, column in plan.new_state if node in own],
            )
            self.items.append(items)
            self.count += items.count
            self._makers |= {node: items for node in nodes if node.op in COSTLY and node not in known}
            for node in nodes:
                if node in items.reads or node in own and node in operands:
                    self._share(node, self._makers.get(node, items))

    def _share(self, node: Node, maker: Items) -> None:
        if node not in self.columns:
            self.columns[node] = self.width
            self.width += rounded_up(node.width, ALIGNMENT)
            maker.writes.append(node)


def cut_into_items(plan: Plan, rows: int) -> Work:
    products = plan.computed("product")
    depths: dict[Node, int] = {}  # how many matmuls a node waits for, one after another
    for node in plan.nodes:
        below = 0 if node in plan.loads else max((depths[arg] for arg in node.args), default=0)
        depths[node] = below + (node in products)
    operands = {arg for product in products for arg in product.args if arg not in plan.state}
    results = {node for node, _ in plan.stores + plan.new_state}
    first = min((depths[node] for node in (*products, *operands)), default=0)
    work = Work(plan, rows)
    for depth in range(first, max(depths.values()) + 1):
        ready = [node for node in products if depths[node] == depth]
        roots = [
            node for node in plan.nodes if (node in operands or node in results) and max(depths[node], first) == depth
        ]
        if work.mixes_columns(roots, ready):
            work.add_stage(ready, [], operands, by_sequence=False)
            work.add_stage([], roots, operands, by_sequence=True)
        else:
            work.add_stage(ready, roots, operands, by_sequence=False)
    return work


def _without_operands(roots: list[Node], known: set[Node]) -> list[Node]:
    """The nodes that an item holds in registers. A matmul reads its operand from memory."""
    return ancestors(roots, known | {node for node in ancestors(roots, known) if node.op == "product"})
