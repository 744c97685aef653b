"""Divides a call among threads, groups of sequences and blocks of steps.

Costs count multiply-adds at full speed. The split depends on sizes alone, never on a timing, so that a seed and a
thread count fix every result.
"""

from typing import NamedTuple

from recurra.kernels.cpu.records import Program, Split
from recurra.kernels.cpu.stages import Matmul, Phase, Schedule, Sweep

_CACHED_WEIGHTS = 200_000  # floats that stay in a core's second-level cache
_BLOCK_FLOATS = 96_000  # of a block's rows, so that they stay there too
_BLOCK_ROWS = 192
_BLOCK_ROWS_FOR_LARGE_WEIGHTS = 384  # each block fetches all the weights from further away
_GROUP_ROWS, _TEAM_GROUP_ROWS = 48, 192
_WORK_FOR_A_THREAD = 300_000  # less is done sooner than a thread can be woken
_MEETING_COST = 25_000  # for each thread, of the waits within one step
_TRAFFIC = 1.04  # working together moves each step's rows between the cores


class Work(NamedTuple):
    """What one row costs. A forward and a backward scan must agree on it, since the split lays out the tape."""

    hoisted: int  # multiply-adds that depend on the input alone
    recurrent: int
    pointwise: int


def measure(schedule: Schedule) -> Work:
    def weights(phase: Phase) -> int:
        return sum(stage.depth * stage.width for stage in schedule.stages[phase] if isinstance(stage, Matmul))

    sweeps = [stage for stages in schedule.stages.values() for stage in stages if isinstance(stage, Sweep)]
    return Work(weights(Phase.BEFORE), weights(Phase.STEP), sum(16 * each.width * len(each.loads) for each in sweeps))


def _step_cost(work: Work, rows: int, sharers: int) -> float:
    """With few rows, a step waits for its weights to arrive from the second-level cache, or from further."""
    weights = work.recurrent / sharers
    recurrent = weights * (max(rows, 3.5) if weights <= _CACHED_WEIGHTS else max(1.1 * rows, 8))
    return recurrent + rows * work.hoisted / sharers + -(-rows // sharers) * work.pointwise


def choose_split(work: Work, program: Program, batch: int, rows: int, threads: int) -> Split:
    """`rows` is the sum of the sequences' lengths."""
    threads = max(1, min(threads, (rows + 4) * sum(work) // _WORK_FOR_A_THREAD))
    team_cost, team = min(
        (_step_cost(work, batch, size) * _TRAFFIC + _MEETING_COST * size, size) for size in range(1, threads + 1)
    )
    together = team > 1 and team_cost < _step_cost(work, -(-batch // threads), 1)
    threads = team if together else max(1, min(threads, batch))
    group_rows = max(1, min(batch, _TEAM_GROUP_ROWS) if together else min(-(-batch // threads), _GROUP_ROWS))
    if program.packed_size + program.sums_size > _CACHED_WEIGHTS:
        block_rows = _BLOCK_ROWS_FOR_LARGE_WEIGHTS
    else:
        block_rows = min(_BLOCK_ROWS, _BLOCK_FLOATS // (program.block_stride + program.tape_stride))
    block_rows = max(group_rows, min(block_rows, rows))
    size = group_rows * program.step_stride + (block_rows + 1) * program.block_stride
    is_apart = threads > 1 and not together
    packs_apart = is_apart and program.packed_size <= _CACHED_WEIGHTS
    size += program.packed_size * packs_apart + program.sums_size * is_apart
    return Split(threads, together, group_rows, block_rows, packs_apart, size)
