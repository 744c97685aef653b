"""Which rows of a table train, which a saved model keeps, and which are new to it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recurra.data.series import Panel, read_panel
from recurra.data.tables import read_table
from recurra.errors import InputError
from recurra.tasks.forecast.continuing import continued
from recurra.tasks.forecast.options import ForecastOptions
from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.spans import Span, Split, last_seen

_FEWEST_ROWS = 10


def read_training_rows(
    table: Any, valid: Any, options: ForecastOptions, earlier: Panel | None = None
) -> tuple[Panel, Panel, Split]:
    """The table's own panel, that panel continued by the `valid` table, and the split of the latter.

    `earlier` has the rows kept by the model to fine-tune.
    """
    given = read_panel(table, options, options.horizon, layout=earlier.layout if earlier else None)
    own = continued(given, earlier) if earlier else given
    needed, longest = max(_FEWEST_ROWS, options.horizon + 2), int(own.lengths.max())
    if longest < needed:
        raise InputError(
            f"The table is too short: {'its longest series' if len(own.names) > 1 else 'it'} has {longest:,} rows,"
            f" and a horizon of {options.horizon:,} needs at least {needed:,}."
        )
    if valid is None:
        return own, own, _split_of_new_rows(own, earlier) if earlier else Split.by_time(own)
    parts = [read_table(part, options, expected=own.layout.targets) for part in (table, valid)]
    both = pd.concat(parts, ignore_index=True)
    both.attrs = parts[0].attrs
    panel = read_panel(both, options, options.horizon, layout=own.layout)
    panel = continued(panel, earlier) if earlier else panel
    shared = rows_shared(panel, own)
    split = Split.at(panel, shared)
    if not split.valid.lengths.any():
        raise InputError("The validation table has no rows after the training table's, and no series of its own.")
    if split.train.sums(np.isfinite(panel.target).sum(1)).sum() > np.isfinite(own.target).sum():
        raise InputError("The validation table has rows that lie among or before the training rows. Split by time.")
    if earlier and panel.layout.time:
        split = Split.at(panel, np.maximum(shared, rows_shared(panel, earlier)))
        if not split.valid.lengths.any():
            raise InputError("The model has already trained up to the end of the validation table. Give later rows.")
    return own, replace(panel, notes=own.notes), split


def _split_of_new_rows(panel: Panel, earlier: Panel) -> Split:
    """Rows that the model has trained on would flatter it, so they are not held out unless there are no others."""
    if not panel.layout.time:
        return Split.by_time(panel)
    new = panel.lengths - rows_shared(panel, earlier)
    held = np.minimum(Split.by_time(panel).valid.lengths, new // 3)
    if held.any():
        return Split.at(panel, panel.lengths - 2 * held)
    panel.notes.append("Few rows are later than the model's, so it may have trained on those that are held out.")
    return Split.by_time(panel)


def kept_rows(settings: Settings) -> int:
    """Enough history for a forecast, and for a chart of it."""
    return max(settings.lookback, settings.naive_season, 4 * settings.horizon, 100)


def recent_rows(panel: Panel, settings: Settings) -> Panel:
    """All that a forecast from the panel's end depends on."""
    recent = panel.tail(kept_rows(settings) + 1)
    # A forecast does not read the first row, so it can carry the last value of a target that has long been missing.
    seen = last_seen(panel)[Span.history(panel).stop - 1]
    series, target = np.nonzero((seen >= 0) & (last_seen(recent)[Span.history(recent).stop - 1] < 0))
    recent.target[recent.offsets[series], target] = panel.target[seen[series, target], target]
    return recent


def after_training(panel: Panel, trained: Panel, settings: Settings) -> np.ndarray:
    """Each series' first row that the model has not trained on and that has some history before it."""
    warm_up = np.minimum(settings.lookback, (panel.lengths - panel.horizon + 1) // 2)
    shared = rows_shared(panel, trained)
    return panel.offsets[:-1] + np.where(shared > 0, shared, warm_up)


def rows_shared(panel: Panel, earlier: Panel) -> np.ndarray:
    """How many rows of each series lie at or before its end in the `earlier` panel."""
    match = earlier.names.astype(str).get_indexer(panel.names.astype(str))  # a file gives as text a frame's numbers
    ends = (earlier.first_steps + earlier.lengths)[match]
    return np.where(match < 0, 0, (ends - panel.first_steps).clip(0, panel.lengths))
