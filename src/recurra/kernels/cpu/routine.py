"""One scan (forward or backward) of one cell, assembled into the driver's tables and ready to call."""

import sys
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import accumulate, chain
from typing import Any

from torch import Tensor

from recurra.cells.graph import rounded_up
from recurra.kernels.batch import Batch
from recurra.kernels.cpu import machine_code, memory, sweeps, tiles
from recurra.kernels.cpu.memory import LINE_FLOATS
from recurra.kernels.cpu.records import (
    MEMBER_WORDS,
    TILE_TABLE_STRIDE,
    Instruction,
    Kernels,
    Op,
    Packing,
    Program,
    Split,
)
from recurra.kernels.cpu.split import Work, choose_split
from recurra.kernels.cpu.stages import Arena, Matmul, Move, Outer, Phase, Schedule, Stage, Sweep
from recurra.kernels.cpu.target import Target
from recurra.kernels.cpu.threads import launcher

_MEMBER = array("q", [0] * MEMBER_WORDS)


def _table(records: Iterable[Iterable[int]]) -> array:
    return array("q", chain.from_iterable(records))


def address_of(table: array) -> int:
    return table.buffer_info()[0]


def _stride(width: int) -> int:
    """An odd number of cache lines, so that a column's rows fall in different cache sets."""
    return (-(-width // LINE_FLOATS) | 1) * LINE_FLOATS if width else 0


def _print_driver() -> str:
    print("recurra: compiling the CPU kernels for this machine; this happens once.", file=sys.stderr, flush=True)
    from recurra.kernels.cpu.driver import print_driver

    return print_driver()


@cache
def _shared_code(target: Target) -> tuple[Callable[[int, int], None], array, list[array]]:
    """The driver, the Kernels record, and the tables that it points to."""
    driver = machine_code.load(target._replace(lanes=0, registers=0), "driver", _print_driver)
    find = machine_code.load(target, "tiles", lambda: tiles.print_tiles(target))
    addresses = array("q", [0] * TILE_TABLE_STRIDE * (target.tile_rows + 1))
    for rows, vectors in tiles.tile_shapes(target):
        addresses[rows * TILE_TABLE_STRIDE + vectors] = find(f"tile{rows}x{vectors}")
    widest = array("q", [tiles.tile_vectors(target, max(rows, 1)) for rows in range(target.tile_rows + 1)])
    kernels = Kernels(
        target.lanes,
        target.tile_rows,
        address_of(widest),
        address_of(addresses),
        find("pack_rows"),
        find("pack_columns"),
    )
    return launcher(driver("scan")), _table([kernels]), [addresses, widest]


class Routine:
    def __init__(
        self, target: Target, schedule: Schedule, work: Work, ports: int, sources: int, sum_sizes: Sequence[int]
    ) -> None:
        self.launch, kernels, _ = _shared_code(target)
        self._lanes = target.lanes
        self._packings: list[Packing] = []
        self._packed_size = 0
        self._sum_offsets = [*accumulate((rounded_up(size, LINE_FLOATS) for size in sum_sizes), initial=0)]
        strides = [_stride(width) for width in schedule.arena_widths]
        stages = [stage for phase in Phase for stage in schedule.stages[phase]]
        self._sweeps = [stage for stage in stages if isinstance(stage, Sweep)]
        self._find = machine_code.load(
            target, sweeps.describe(self._sweeps, strides), lambda: sweeps.print_sweeps(target, self._sweeps, strides)
        )
        instructions = _table(map(self._assemble, stages))
        phase_starts = _table([accumulate((len(schedule.stages[phase]) for phase in Phase), initial=0)])
        packings = _table(self._packings)
        self._tables = (instructions, phase_starts, packings)  # the program holds only their addresses
        self.program = Program(
            kernels=address_of(kernels),
            instructions=address_of(instructions),
            phase_starts=address_of(phase_starts),
            packings=address_of(packings),
            packing_count=len(self._packings),
            packed_size=rounded_up(self._packed_size, LINE_FLOATS),
            sums_size=self._sum_offsets[-1],
            tape_stride=strides[Arena.TAPE],
            block_stride=strides[Arena.BLOCK],
            step_stride=strides[Arena.STEP],
            is_backward=schedule.is_backward,
            port_count=ports,
            source_count=sources,
            sum_count=len(sum_sizes),
        )
        self._program_table = _table([self.program])
        self._address = address_of(self._program_table)
        self._work = work
        self.split = lru_cache(256)(self._split)

    def run(self, batch: Batch, direction: int, tape: Tensor | None, ports: list[int], tensors: list[Any]) -> None:
        split, scratch_size = self.split(batch.size, batch.layout.rows, batch.layout.threads)
        record = self.record(batch, direction, split, memory.scratch(scratch_size), tape, ports, tensors)
        self.launch(address_of(record), split.threads)

    def record(
        self,
        batch: Batch,
        direction: int,
        split: Split,
        scratch: int,
        tape: Tensor | None,
        ports: list[int],
        tensors: list[Any],
    ) -> array:
        """A `Call` and all that follows it. `tensors` are the sources, then the batch sums."""
        words = [
            self._address,
            scratch,
            0 if tape is None else tape.data_ptr(),
            True,
            direction,
            batch.size,
            batch.steps,
        ]
        words += (*batch.layout.addresses, *split, 0, 0, *ports)
        words += [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
        return array("q", words) + _MEMBER * split.threads

    def _split(self, batch: int, rows: int, threads: int) -> tuple[Split, int]:
        """How to divide a call, and the floats of scratch that it needs."""
        split = choose_split(self._work, self.program, batch, rows, threads)
        shares = 1 if split.together else split.threads
        return split, self.program.packed_size + shares * split.share_size

    def _assemble(self, stage: Stage) -> Instruction:
        if isinstance(stage, Sweep):
            return Instruction(Op.SWEEP, subject=self._find(f"sweep{self._sweeps.index(stage)}"))
        if isinstance(stage, Move):
            return Instruction(Op[stage.kind.upper()], *stage.place, stage.width, subject=stage.port)
        if isinstance(stage, Outer):
            places = (*stage.left, stage.width, *stage.right, stage.height)
            return Instruction(
                Op.OUTER, *places, stage.batch_sum, stage.offset, stage.stride, self._sum_offsets[stage.batch_sum]
            )
        return self._assemble_matmul(stage)

    def _assemble_matmul(self, stage: Matmul) -> Instruction:
        lanes, offset = self._lanes, self._packed_size
        panel_stride = (rounded_up(stage.depth, lanes) + 1) * lanes
        for matrix, width, column in stage.weights:
            self._packings.append(
                Packing(*matrix, stage.depth, width, offset + column // lanes * panel_stride, panel_stride)
            )
        self._packed_size += stage.width // lanes * panel_stride
        places = (*stage.operand, stage.width, *stage.result, stage.depth)
        return Instruction(Op.MATMUL, *places, offset=offset, stride=panel_stride)
