"""A scan as a list of stages over three tables of rows. The driver executes these; `schedule.py` makes them."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from recurra.cells.graph import Matrix, Node


class Arena(IntEnum):
    """A table with one row for each..."""

    TAPE = 0  # step of every sequence: what the backward pass needs
    BLOCK = 1  # step of the current block of steps
    STEP = 2  # sequence


class Phase(IntEnum):
    """When a stage runs. BEFORE and AFTER surround each block of steps, and take all its rows at once."""

    START = 0
    BEFORE = 1
    STEP = 2
    AFTER = 3
    END = 4


class Port(IntEnum):
    """The caller's tensors. The states that enter the scan follow STATES, and then those that leave it."""

    RESETS = 0
    INPUT = 1
    OUTPUT = 2  # its gradient, in the backward pass
    INPUT_GRAD = 3
    STATES = 4


class Place(NamedTuple):
    arena: Arena
    column: int

    def shifted(self, columns: int) -> "Place":
        return Place(self.arena, self.column + columns)


class Move(NamedTuple):
    """read or write a port; `pad` zeroes a port past each length; `reset` zeroes a place where the port is true."""

    kind: str
    port: int
    place: Place
    width: int


@dataclass(eq=False)
class Sweep:
    """One loop over `width` columns of pointwise work. Nodes of width 1 are computed once a row, sums last."""

    width: int
    loads: dict[Node, Place] = field(default_factory=dict)
    stores: list[tuple[Node, Place]] = field(default_factory=list)


class Columns(NamedTuple):
    """Columns of a weight, and where they start in a matmul's result."""

    matrix: Matrix
    width: int
    result_column: int


class Matmul(NamedTuple):
    operand: Place
    depth: int
    weights: tuple[Columns, ...]
    result: Place
    width: int


class Outer(NamedTuple):
    """Adds `left.T @ right` to a block of a batch sum."""

    left: Place
    height: int
    right: Place
    width: int
    batch_sum: int
    offset: int
    stride: int


Stage = Move | Sweep | Matmul | Outer


class Schedule(NamedTuple):
    stages: dict[Phase, list[Stage]]
    arena_widths: tuple[int, ...]
    is_backward: bool
