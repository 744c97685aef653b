"""A printed kernel as a Triton function, and its launch."""

import hashlib
import linecache
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor
from triton.runtime.errors import OutOfResources

from recurra.kernels.batch import Batch
from recurra.kernels.gpu import functions
from recurra.kernels.gpu.printer import SIZES, Printed
from recurra.kernels.gpu.rows import Rows
from recurra.kernels.gpu.spread import COUNTER_SPACING

_REGISTERS = 65_536  # of a multiprocessor


class Call(NamedTuple):
    """What a launch takes apart from each direction's pointers."""

    batch: Batch
    first_direction: int
    output_width: int
    precision: str  # of float32 matmuls: "tf32" or "ieee"


@cache
def function_of(source: str) -> Any:
    """Triton compiles it at the first launch, and keeps the result in its own cache folder."""
    name = f"<recurra scan {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)  # where Triton looks for it
    scope = dict(vars(functions))
    exec(compile(source, name, "exec"), scope)  # it holds only the graph's operations and sizes
    return triton.jit(scope["scan"], do_not_specialize=SIZES, do_not_specialize_on_alignment=("lengths", "starts"))


def run_first_that_fits(
    kernels: list[Printed], call: Call, directions: Sequence[Rows], state: Sequence[Tensor | None]
) -> list[Tensor]:
    """Scan from `state`, and return its carried entries at the end. A kernel too large for this GPU leaves the list."""
    kernel, plan, x = kernels[0], directions[0].plan, directions[0].tables["x"]
    work = x.new_zeros(len(directions), call.batch.size, kernel.work_width, dtype=torch.float32)
    for entry, column in zip(state, plan.state_columns, strict=True):
        if entry is not None:
            work.narrow(2, column, entry.shape[2]).copy_(entry)
    pointers = [[own, *map(rows.pointer, kernel.pointers[1:])] for own, rows in zip(work, directions, strict=True)]
    # Without tensor cores, each thread unrolls its share of a tile's matmul, and four warps' shares spill.
    is_unrolled = kernel.items and x.dtype is torch.float32 and call.precision == "ieee"
    try:
        _launch(kernel._replace(warps=8) if is_unrolled else kernel, call, pointers)
    except OutOfResources:
        if len(kernels) == 1:
            raise
        kernels[:] = [other for other in kernels if other is not kernel]
        return run_first_that_fits(kernels, call, directions, state)
    last_copy = plan.state_size * (call.batch.steps % 2) if kernel.items else 0
    return [work.narrow(2, last_copy + plan.state_columns[at], plan.state_widths[at]) for at in range(plan.carried)]


def _launch(kernel: Printed, call: Call, directions: Sequence[Sequence[Tensor]]) -> None:
    batch, sequences, device = call.batch, call.batch.layout, directions[0][0].device
    tiles, counters = -(-batch.size // kernel.rows), None
    grid: tuple[int, ...] = (tiles, len(directions))
    if kernel.items:
        groups = tiles * len(directions)
        counters = torch.zeros((1 + groups) * COUNTER_SPACING, dtype=torch.int64, device=device)
        # Programs beyond one step's items draw the next step's, and have their inputs in hand when its turn comes.
        # A multiprocessor gets a second program only where there is work for it.
        items, multiprocessors = groups * kernel.items, _multiprocessors(device)
        grid = (min(2 * items, multiprocessors) if items <= multiprocessors else min(items, 2 * multiprocessors),)
    sizes = (batch.steps, batch.size, sequences.step_rows, sequences.sequence_rows, call.first_direction)
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        function_of(kernel.source)[grid](
            *(*sizes, len(directions), sequences.lengths, sequences.starts, sequences.resets, counters),
            *(call.output_width, call.precision, *directions[0], *directions[-1]),
            num_warps=kernel.warps,
            num_stages=3,
            maxnreg=min(255, _REGISTERS // (32 * kernel.warps)),  # all there are, or ptxas may choose to spill
        )


@cache
def _multiprocessors(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 2
