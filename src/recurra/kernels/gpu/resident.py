"""The scan for weights that fit in one multiprocessor's registers.

Each program takes one sequence from start to end, with the weights and the state in its registers, and never waits
for another. Twice as many weights fit in half precision, where the tensor cores multiply them.
"""

from collections.abc import Iterator

from recurra.cells.graph import Node
from recurra.kernels.gpu.plan import Plan
from recurra.kernels.gpu.printer import Printed, Printer, padded

_FLOATS_IN_REGISTERS = 32_768  # half of a multiprocessor's
_FLOATS_A_WARP = 2048
_LANES = 4  # threads that share an output's sum: more would spend the step in shuffles
_MOST_WARPS = 16
_WIDEST = 2048


def resident_kernels(plan: Plan, is_half: bool) -> Iterator[Printed]:
    """One kernel, or none if the weights are too large."""
    products = plan.computed("product")
    sizes = [(padded(operand.width), padded(product.width)) for product in products for operand in product.args]
    weights = sum(inputs * outputs for inputs, outputs in sizes)
    widest = padded(max(node.width for node in plan.nodes))
    on_tensor_cores = is_half and weights > _FLOATS_IN_REGISTERS and min(map(min, sizes)) >= 16
    if widest <= _WIDEST and weights <= _FLOATS_IN_REGISTERS * (1 + on_tensor_cores):
        threads = max((outputs * _LANES for _, outputs in sizes), default=widest)
        warps = min(max(threads // 32, padded(weights) // _FLOATS_A_WARP, 1), _MOST_WARPS)
        printer = _Resident(plan, on_tensor_cores)
        yield Printed(printer.source(), printer.pointers, 8 if on_tensor_cores else warps, 1, plan.state_size)


class _Resident(Printer):
    def __init__(self, plan: Plan, on_tensor_cores: bool) -> None:
        super().__init__(plan)
        self._on_tensor_cores = on_tensor_cores
        self._held = {(column, node.width): f"state{column}" for node, column in plan.new_state}
        self.choose_direction("tl.program_id(1)")
        self.choose_sequences("tl.program_id(0)", 1)
        for width in dict.fromkeys(node.width for node in plan.nodes):
            self.choose_columns(width, padded(width))
        fixed = [node for node, column in plan.state.items() if column >= plan.carried_size]
        unchanging = fixed + plan.computed("constant") + plan.computed("vector")

        for product in plan.computed("product"):
            for index in range(len(product.args)):
                self.line(f"{self.name(product)}_weights{index} = {self._weights(product, index)}")
        self.compute(unchanging)
        self.line(*(f"{name} = {self._read_state(*piece)}" for piece, name in self._held.items()))
        self.line("walked = 0")
        self._fetch()
        with self.block("while walked < length:"):
            self._step([node for node in plan.nodes if node not in unchanging and node not in plan.loads])
        self._write_state()

    def expression(self, node: Node) -> str:
        if node in self.plan.state:
            piece = self.plan.state[node], node.width
            return self._held.get(piece) or self._read_state(*piece)
        if node.op != "product":
            return super().expression(node)
        terms = [(f"{self.name(node)}_weights{index}", self.cleaned(each)) for index, each in enumerate(node.args)]
        if self._on_tensor_cores:
            sums = [f"tl.dot({weights}, {operand}.to({weights}.dtype)[:, None])" for weights, operand in terms]
            return f"tl.sum({' + '.join(sums)}, 1)"
        return " + ".join(f"tl.sum({weights} * {operand}[None, :], 1)" for weights, operand in terms)

    def _step(self, nodes: list[Node]) -> None:
        plan = self.plan
        self.line("row, live, cut = next_row, next_live, next_cut")
        self.line(*(f"{self.name(node)} = next_{self.name(node)}.to(tl.float32)" for node in plan.loads))
        self.line("walked += 1")
        self._fetch()  # the next step's rows travel while this one computes
        if not plan.is_backward:
            self._reset()
        if any((column, node.width) not in self._held for node, column in plan.state.items() if node in nodes):
            self._write_state()  # a state that is read in other pieces than it is made in passes through memory
        self.compute(nodes)
        for node, place in plan.stores:
            self.store(node, place)
        self.line(*(f"state{column} = {self.name(node)}" for node, column in plan.new_state))
        if plan.is_backward:
            self._reset()

    def _fetch(self) -> None:
        self.locate("walked", "length", "next_")
        self.line(*(f"next_{self.name(node)} = {self.loaded(node, 'next_')}" for node in self.plan.loads))

    def _reset(self) -> None:
        self.line(*(f"{name} = tl.where(cut, 0.0, {name})" for name in self._held.values()))

    def _weights(self, product: Node, index: int) -> str:
        """(outputs, inputs)"""
        inputs, outputs = padded(product.args[index].width), padded(product.width)
        if self._on_tensor_cores:
            return self.weights(product, index, f"tl.arange(0, {inputs})[None, :]", f"columns{product.width}[:, None]")
        # Triton deals a flat load out to consecutive threads, and a reshape moves nothing. So each output gets
        # `lanes` neighbouring threads, and each of those a run of its inputs.
        lanes = min(inputs, _LANES)
        flat, run = f"tl.arange(0, {inputs * outputs})", inputs // lanes
        indices = f"({flat} % {lanes} * {run} + {flat} // {lanes * outputs})", f"({flat} // {lanes} % {outputs})"
        dealt = f"{self.weights(product, index, *indices)}.to(tl.float32).reshape({run}, {outputs}, {lanes})"
        return f"{dealt}.permute(1, 2, 0).reshape({outputs}, {inputs})"

    def _state_address(self, column: int, width: int) -> str:
        return f"work + sequence * {self.plan.state_size} + {column} + columns{width}"

    def _read_state(self, column: int, width: int) -> str:
        return f"tl.load({self._state_address(column, width)}, mask=real{width}, other=0.0)"

    def _write_state(self) -> None:
        self.line("tl.debug_barrier()")
        for (column, width), name in self._held.items():
            self.line(f"tl.store({self._state_address(column, width)}, {name}, mask=real{width})")
        self.line("tl.debug_barrier()")
