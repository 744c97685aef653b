"""The first and last bins of a log, which it may cover only in part."""

import numpy as np

from recurra.data.series.rows import Rows
from recurra.data.series.values import Values

_FEWEST_WHOLE_BINS = 3
_RAREST = 0.99  # a log's end is unusual if it leaves more of its bin empty than this share of the others do
_LEAST_LOSS = 0.02  # of a bin's usual rows


def empty_partial_bins(rows: Rows, values: Values, targets: tuple[str, ...], notes: list[str]) -> np.ndarray:
    """Empty the targets there, since the total of a morning is not that of a day. Returns a mask of those rows."""
    emptied = np.zeros(len(rows.steps), bool)
    if rows.ticks is None or values.options.duplicates not in ("sum", "mean"):
        return emptied
    observed = values.observed(targets)
    ticks, steps = rows.ticks[observed], rows.steps[observed]
    starts, stops = rows.calendar.bin_edges(steps)
    for verb, step, margins in (("begins", steps.min(), ticks - starts), ("ends", steps.max(), stops - ticks)):
        if _is_cut_short(step, steps, margins):
            emptied |= rows.steps == step
            time = rows.calendar.times(np.array([step])).astype(str)[0]
            notes.append(f"The table {verb} part-way through the step of {time}, so that step counts as empty.")
    for name in targets:
        values.arrays[name][emptied] = np.nan
    return emptied


def _is_cut_short(step: int, steps: np.ndarray, margins: np.ndarray) -> bool:
    """`margins` has each row's distance from one edge of its bin. The bins in between show what is usual."""
    inner = (steps > steps.min()) & (steps < steps.max())
    bins, places = np.unique(steps[inner], return_inverse=True)
    if len(bins) < _FEWEST_WHOLE_BINS:
        return False
    nearer = margins[inner] < margins[steps == step].min()
    return len(np.unique(places[nearer])) >= _RAREST * len(bins) and nearer.mean() >= _LEAST_LOSS
