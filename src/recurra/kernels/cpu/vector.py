"""A few words for writing vector code: arithmetic on a `Vector` prints LLVM instructions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partialmethod
from typing import Any

from llvmlite import ir

FLOAT, INT, INT32, BIT = ir.FloatType(), ir.IntType(64), ir.IntType(32), ir.IntType(1)
POINTER = ir.PointerType()


class Vector:
    def __init__(self, code: "Code", value: ir.Value) -> None:
        self.code, self.value, self.lanes = code, value, value.type.count

    def like(self, other: "Vector | float") -> "Vector":
        return other if isinstance(other, Vector) else self.code.constant(other, self.lanes)

    def _arithmetic(self, instruction: str, other: "Vector | float", swap: bool = False) -> "Vector":
        operands = (self.value, self.like(other).value)[:: -1 if swap else 1]
        return Vector(self.code, getattr(self.code, instruction)(*operands, flags=("contract",)))

    __add__ = __radd__ = partialmethod(_arithmetic, "fadd")
    __mul__ = __rmul__ = partialmethod(_arithmetic, "fmul")
    __sub__, __rsub__ = partialmethod(_arithmetic, "fsub"), partialmethod(_arithmetic, "fsub", swap=True)
    __truediv__, __rtruediv__ = partialmethod(_arithmetic, "fdiv"), partialmethod(_arithmetic, "fdiv", swap=True)

    def __neg__(self) -> "Vector":
        return Vector(self.code, self.code.fneg(self.value))

    def compare(self, relation: str, other: "Vector | float") -> ir.Value:
        compare = self.code.fcmp_unordered if relation == "!=" else self.code.fcmp_ordered
        return compare(relation, self.value, self.like(other).value)

    def replaced(self, where: ir.Value, by: "Vector | float") -> "Vector":
        return Vector(self.code, self.code.select(where, self.like(by).value, self.value))

    def clamped(self, low: float, high: float) -> "Vector":
        """NaN stays NaN."""
        raised = self.replaced(self.compare("<", low), low)
        return raised.replaced(raised.compare(">", high), high)

    def apply(self, intrinsic: str, *others: "Vector") -> "Vector":
        operands = [self.value, *(other.value for other in others)]
        return Vector(self.code, self.code.intrinsic(f"llvm.{intrinsic}.v{self.lanes}f32", self.value.type, *operands))

    def bitwise(self, instruction: str, operand: int) -> "Vector":
        """Integer arithmetic on each lane's bits."""
        integers = ir.VectorType(INT32, self.lanes)
        bits = getattr(self.code, instruction)(
            self.code.bitcast(self.value, integers), integers([operand] * self.lanes)
        )
        return Vector(self.code, self.code.bitcast(bits, self.value.type))

    def shuffled(self, lanes: Sequence[int], other: "Vector | None" = None) -> "Vector":
        order = ir.VectorType(INT32, len(lanes))(list(lanes))
        return Vector(self.code, self.code.shuffle_vector(self.value, (other or self).value, order))

    def spread(self, lanes: int) -> "Vector":
        return self.shuffled([0] * lanes)

    def folded(self, combine: Callable[["Vector", "Vector"], "Vector"]) -> "Vector":
        half = self.lanes // 2
        return (
            combine(self.shuffled(range(half)), self.shuffled(range(half, self.lanes))).folded(combine)
            if half
            else self
        )


class Code(ir.IRBuilder):
    """The body of one exported function. Offsets count float32 elements."""

    def __init__(self, module: ir.Module, name: str, parameters: Sequence[ir.Type]) -> None:
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), f"recurra_{name}")
        function.attributes.add("nounwind")
        super().__init__(function.append_basic_block())
        self.args = function.args

    def intrinsic(self, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        return self.call(self.module.globals.get(name) or ir.Function(self.module, signature, name), operands)

    def constant(self, value: float, lanes: int) -> Vector:
        return Vector(self, ir.VectorType(FLOAT, 1)([FLOAT(value)])).spread(lanes)

    def at(self, pointer: ir.Value, offset: Any, stride: Any = 1) -> ir.Value:
        offset, stride = (INT(value) if isinstance(value, int) else value for value in (offset, stride))
        return self.gep(pointer, [self.mul(offset, stride)], source_etype=FLOAT)

    def first_lanes(self, count: Any, lanes: int) -> ir.Value:
        """A mask of the first `count` lanes."""
        integers = ir.VectorType(INT32, lanes)
        count = INT32(count) if isinstance(count, int) else self.trunc(count, INT32)
        counts = self.shuffle_vector(
            self.insert_element(integers(None), count, INT32(0)), integers(None), integers(None)
        )
        return self.icmp_signed("<", integers(list(range(lanes))), counts)

    def read(self, pointer: ir.Value, lanes: int, mask: ir.Value | None = None) -> Vector:
        kind = ir.VectorType(FLOAT, lanes)
        if mask is None:
            return Vector(self, self.load(pointer, align=4, typ=kind))
        return Vector(
            self, self.intrinsic(f"llvm.masked.load.v{lanes}f32.p0", kind, pointer, INT32(4), mask, kind(None))
        )

    def write(self, pointer: ir.Value, vector: Vector, mask: ir.Value | None = None) -> None:
        if mask is None:
            self.store(vector.value, pointer, align=4)
        else:
            name = f"llvm.masked.store.v{vector.lanes}f32.p0"
            self.intrinsic(name, ir.VoidType(), vector.value, pointer, INT32(4), mask)

    def prefetch(self, pointer: ir.Value) -> None:
        """Into the second-level cache."""
        self.intrinsic("llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(2), INT32(1))

    def variable(self, initial: Vector) -> tuple[Callable[[], Vector], Callable[[Vector], None]]:
        """A getter and a setter, for a value that a loop updates. LLVM keeps it in a register."""
        entry = ir.IRBuilder()
        entry.position_at_start(self.function.entry_basic_block)
        slot = entry.alloca(initial.value.type)
        self.position_at_end(self.block)
        self.store(initial.value, slot)
        return lambda: Vector(self, self.load(slot)), lambda vector: self.store(vector.value, slot)

    @contextmanager
    def loop(self, count: Any) -> Iterator[ir.Value]:
        count = INT(count) if isinstance(count, int) else count
        before, test, body, after = self.block, *(self.append_basic_block() for _ in range(3))
        self.branch(test)
        self.position_at_end(test)
        index = self.phi(INT)
        index.add_incoming(INT(0), before)
        self.cbranch(self.icmp_signed("<", index, count), body, after)
        self.position_at_end(body)
        yield index
        index.add_incoming(self.add(index, INT(1)), self.block)
        self.branch(test)
        self.position_at_end(after)
