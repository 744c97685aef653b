"""A new table for a fitted model: joined to the rows that the model kept, so that a short one has a history."""

from dataclasses import replace

import numpy as np

from recurra.data.series import Panel
from recurra.data.series.panel import Covariates


def continued(panel: Panel, earlier: Panel, *, seamless: bool = False) -> Panel:
    """The panel with the earlier rows put before each series that follows on from one of them.

    A `seamless` series starts on the very next step, or repeats an earlier value. Any other may be a namesake.
    """
    if not panel.layout.time:  # row numbers do not say whether one table follows another
        return panel
    match = earlier.names.astype(str).get_indexer(panel.names.astype(str))
    # The first row that a model keeps may hold an older value than its own.
    kept, first = earlier.lengths[match] - 1, earlier.first_steps[match] + 1
    added = panel.first_steps - first
    follows = (match >= 0) & (added > 0) & (added <= 2 * kept) & (earlier.shifts[match] == panel.shifts)
    if seamless:
        repeated = earlier.target[earlier.offsets[:-1][match] + (1 + added).clip(0, kept)]
        agrees = np.isclose(repeated, panel.target[panel.offsets[:-1]], equal_nan=True).all(axis=1)
        follows &= (added == kept) | ((added < kept) & agrees)
    if not follows.any():
        return panel
    added = np.where(follows, added, 0)

    # Each row's place in the earlier rows, then the panel's, then one empty row for a gap between them.
    sizes = added + np.diff(panel.offsets)
    offsets, series = np.r_[0, np.cumsum(sizes)], np.repeat(np.arange(len(sizes)), sizes)
    within = np.arange(offsets[-1]) - offsets[series]
    before = np.where(within < kept[series], earlier.offsets[match][series] + 1 + within, -1)
    own = len(earlier.target) + panel.offsets[series] + within - added[series]
    places = np.where(within < added[series], before, own)

    def joined(old: np.ndarray, new: np.ndarray, empty: float) -> np.ndarray:
        return np.concatenate([old, new, np.full_like(new[:1], empty)])[places]

    def covariates(old: Covariates, new: Covariates) -> Covariates:
        return Covariates(joined(old.numbers, new.numbers, np.nan), joined(old.codes, new.codes, 0))

    return replace(
        panel,
        offsets=offsets,
        first_steps=panel.first_steps - added,
        target=joined(earlier.target, panel.target, np.nan),
        past=covariates(earlier.past, panel.past),
        future=covariates(earlier.future, panel.future),
    )
