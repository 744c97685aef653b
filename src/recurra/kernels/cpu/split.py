"""Divides a call among threads, groups of sequences and blocks of steps."""

from typing import NamedTuple

from recurra.kernels.cpu.records import Program, Split
from recurra.kernels.stages import Matmul, Phase, Schedule, Sweep

T = dict(cache=180_000, group=48, block=96_000, bigblock=384, together=None, min_work=300_000)


class Work(NamedTuple):
    """What one row costs. A forward and a backward scan must agree on it, since the split lays out the tape."""

    weights: int  # multiply-adds in all
    recurrent_weights: int  # those that wait for the step before
    pointwise: int  # the sweeps' cost, in multiply-adds


def choose_split(work: Work, program: Program, batch: int, rows: int, threads: int, is_packed: bool) -> Split:
    """`rows` is the sum of the sequences' lengths."""
    recurrent = work.recurrent_weights
    threads = max(1, min(threads, (rows + 16) * (work.weights + work.pointwise) // T["min_work"]))
    together = threads > 1 and (recurrent > T["cache"] or batch < threads and recurrent > 60_000)
    if T["together"] is not None:
        together = T["together"] and threads > 1
    if not together:
        threads = max(1, min(threads, batch))
    is_large = program.packed_size + program.sums_size > T["cache"]
    group_rows = max(1, min(-(-batch // (1 if together else threads)), 192 if together else T["group"]))
    block_rows = T["bigblock"] if is_large else min(192, T["block"] // (program.block_stride + program.tape_stride))
    block_rows = max(group_rows, min(block_rows, rows))
    size = group_rows * program.step_stride + (block_rows + 1) * program.block_stride
    return Split(
        threads, together, group_rows, block_rows, size + (program.sums_size if threads > 1 and not together else 0)
    )


def measure(schedule: Schedule) -> Work:
    stages = [stage for phase in schedule.stages.values() for stage in phase]
    return Work(
        sum(stage.depth * stage.width for stage in stages if isinstance(stage, Matmul)),
        sum(stage.depth * stage.width for stage in schedule.stages[Phase.STEP] if isinstance(stage, Matmul)),
        sum(16 * stage.width * len(stage.loads) for stage in stages if isinstance(stage, Sweep)),
    )
