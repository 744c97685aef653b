"""The scan as a plain loop over the cell: the oracle for the kernels, and the fallback for what they do not cover."""

from collections.abc import Sequence

import torch
from torch import Tensor

from recurra.cells.cell import Cell, State, Step
from recurra.kernels.batch import Batch


def reference_scan(
    cells: Sequence[Cell], steps: Sequence[Step], batch: Batch, x: Tensor, initial: Sequence[Tensor | None]
) -> tuple[Tensor, State]:
    """One layer, with a cell and its step for each direction. States are (directions, batch, width)."""
    present = _present(batch, x.device)  # (steps, batch)
    x = _time_major(x, batch, present)
    resets = None if batch.resets is None else _time_major(batch.resets, batch, present)
    if present is not None:
        x = torch.where(present[..., None], x, _filler(x, present))
        resets = None if resets is None else resets & present
    outputs, finals = [], []
    for direction, (cell, step) in enumerate(zip(cells, steps, strict=True)):
        state = tuple(
            x.new_zeros(batch.size, width) if given is None else given[direction]
            for given, width in zip(initial, cell.state_widths, strict=True)
        )
        output, final = _scan_one_way(cell, step, x, state, present, resets, is_reversed=direction == 1)
        outputs.append(output)
        finals.append(final)
    output = torch.cat(outputs, dim=2)
    if batch.batch_sizes is not None:
        output = output[present]
    elif batch.batch_first:
        output = output.transpose(0, 1)
    return output, tuple(torch.stack(entries) for entries in zip(*finals, strict=True))


def _present(batch: Batch, device: torch.device) -> Tensor | None:
    if batch.batch_sizes is not None:
        return torch.arange(batch.size, device=device) < batch.batch_sizes.to(device)[:, None]
    if batch.lengths is not None:
        return torch.arange(batch.steps, device=device)[:, None] < batch.lengths.to(device)
    return None


def _filler(x: Tensor, present: Tensor) -> Tensor:
    """A real row to stand in for the padding. On NaN, or on zeros under a log, the cell would spoil the gradients."""
    if not present.numel():
        return x
    first = present.flatten().int().argmax()
    return x.detach().flatten(0, 1).index_select(0, first[None]).nan_to_num(0, 0, 0)


def _time_major(values: Tensor, batch: Batch, present: Tensor | None) -> Tensor:
    if batch.batch_sizes is not None and present is not None:
        return values.new_zeros(batch.steps, batch.size, *values.shape[1:]).index_put((present,), values)
    return values.transpose(0, 1) if batch.batch_first else values


def _scan_one_way(
    cell: Cell, step: Step, x: Tensor, state: State, present: Tensor | None, resets: Tensor | None, is_reversed: bool
) -> tuple[Tensor, State]:
    carried = len(cell.carried_widths)
    state, fixed = state[:carried], state[carried:]
    if resets is not None and is_reversed:  # a boundary before a step is crossed after it on the way back
        resets = torch.cat([resets[1:], torch.zeros_like(resets[:1])])
    outputs = []
    for time, x_now in list(enumerate(x.unbind(0)))[:: -1 if is_reversed else 1]:
        if resets is not None:
            state = tuple(torch.where(resets[time, :, None], 0, entry) for entry in state)
        shown, new_state = step(x_now, state + fixed)
        output = shown[0] if len(shown) == 1 else torch.cat(shown, dim=1)
        if present is not None:
            running = present[time, :, None]
            output = torch.where(running, output, 0)
            new_state = tuple(torch.where(running, new, old) for new, old in zip(new_state, state, strict=True))
        state = new_state
        outputs.append(output)
    if not outputs:
        return x.new_zeros(0, x.shape[1], cell.output_width), state
    return torch.stack(outputs[::-1] if is_reversed else outputs), state
