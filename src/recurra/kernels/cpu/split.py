"""Divides a call among threads, groups of sequences and blocks of steps.

Costs count multiply-adds at full speed. The split depends on sizes alone, never on a timing, so that a seed and a
thread count fix every result.
"""

from typing import NamedTuple

from recurra.kernels.cpu.records import Program, Split
from recurra.kernels.stages import Matmul, Phase, Schedule, Sweep

T = dict(cache=200_000, group=48, block=96_000, bigblock=384, together=None, min_work=300_000, smallblock=192)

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
    recurrent = weights * (max(rows, 3.5) if weights <= T["cache"] else max(1.1 * rows, 8))
    return recurrent + rows * work.hoisted / sharers + -(-rows // sharers) * work.pointwise


def choose_split(work: Work, program: Program, batch: int, rows: int, threads: int) -> Split:
    """`rows` is the sum of the sequences' lengths."""
    threads = max(1, min(threads, (rows + 4) * sum(work) // T["min_work"]))
    team_cost, team = min((_step_cost(work, batch, size) * _TRAFFIC + _MEETING_COST * size, size) for size in range(1, threads + 1))
    together = team > 1 and team_cost < _step_cost(work, -(-batch // threads), 1)
    threads = team if together else max(1, min(threads, batch))
    group_rows = max(1, min(batch, 192) if together else min(-(-batch // threads), T["group"]))
    if program.packed_size + program.sums_size > T["cache"]:
        block_rows = T["bigblock"]
    else:
        block_rows = min(T["smallblock"], T["block"] // (program.block_stride + program.tape_stride))
    block_rows = max(group_rows, min(block_rows, rows))
    size = group_rows * program.step_stride + (block_rows + 1) * program.block_stride
    return Split(threads, together, group_rows, block_rows, size + program.sums_size * (threads > 1 and not together))
