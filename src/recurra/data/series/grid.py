"""Laying a table's rows out on the grid."""

import numpy as np

from recurra import limits
from recurra.data.series.duplicates import settle_duplicates
from recurra.data.series.layout import Columns, Layout
from recurra.data.series.panel import Covariates, Panel
from recurra.data.series.rows import Rows
from recurra.data.series.values import Values
from recurra.data.tables.cells import counted, listing
from recurra.errors import InputError


def fill_grid(rows: Rows, values: Values, history: np.ndarray, layout: Layout, horizon: int, notes: list[str]) -> Panel:
    observed = values.observed(layout.targets)
    first, last = np.full(len(rows.names), rows.steps.max() + 1), np.full(len(rows.names), rows.steps.min())
    for extreme, found, chosen in ((np.minimum, first, observed), (np.maximum, last, history)):
        extreme.at(found, *(column if chosen.all() else column[chosen] for column in (rows.series, rows.steps)))
    kept = first <= last
    if not kept.all():
        notes.append(
            f"Left out {counted(int(np.sum(~kept)), 'series')} with no target values: {listing(rows.names[~kept], 5)}."
        )
    timed = [*layout.targets, *layout.past.names, *layout.future.names]
    _refuse_large_grid(np.where(kept, last + 1.0 - first, 0).sum(), int(kept.sum()) * horizon, len(timed), rows)
    sizes = np.where(kept, last + 1 - first + horizon, 0)
    ends = np.cumsum(sizes)
    # A large table's time goes on fresh memory, so one buffer serves for every lookup by series.
    places, own = rows.steps.copy(), np.empty_like(rows.steps)

    def of_series(table: np.ndarray) -> np.ndarray:
        return table.take(rows.series, out=own, mode="clip")

    places -= of_series(first)
    early, late, is_kept = places < 0, rows.steps > of_series(last), kept[rows.series]
    outside = early | (places >= of_series(sizes))
    places += of_series(ends - sizes)
    places[outside] = -1  # the spare last row of each array
    settle_duplicates(rows, places, values, timed, layout.targets, notes)
    offsets = np.r_[0, ends[kept]]
    ahead = offsets[1:, None] - horizon + np.arange(horizon)  # (S, horizon)

    def gridded(names: tuple[str, ...], dtype: type, known_ahead: bool = False) -> np.ndarray:
        grid = np.full((offsets[-1] + 1, len(names)), np.nan, dtype)
        for column, name in zip(grid.T, names, strict=True):
            column[places] = values.arrays.get(name, np.nan)
        if not known_ahead:
            grid[ahead] = np.nan
        return grid[:-1]

    target = gridded(layout.targets, np.float64)
    absent = np.ones(offsets[-1] + 1, bool)
    absent[places] = absent[ahead] = absent[-1] = False
    if values.options.gaps == "zero":
        target[absent[:-1]] = 0
    future = gridded(layout.future.names, np.float32, known_ahead=True)
    static = (
        np.array([_one_value(rows, name, values) for name in layout.static.names], np.float32).reshape(-1, len(kept)).T
    )
    panel = Panel(
        layout=layout,
        horizon=horizon,
        names=rows.names[kept],
        offsets=offsets,
        first_steps=first[kept],
        shifts=rows.shifts[kept],
        target=target,
        past=_covariates(gridded(layout.past.names, np.float32), layout.past),
        future=_covariates(future, layout.future),
        static=_covariates(static[kept], layout.static),
        future_known=~np.isnan(future[ahead]),
        notes=notes,
    )
    notes += _gap_notes(panel, int(absent.sum()), values)
    if leading := int(np.sum(is_kept & early)):
        notes.append(f"Left out {counted(leading, 'row')} before the target's first value.")
    if trailing := int(np.sum(is_kept & late)):
        notes.append(f"Took {counted(trailing, 'trailing row')} with an empty target as the future.")
    return panel


def _covariates(grid: np.ndarray, columns: Columns) -> Covariates:
    split = len(columns.numbers)
    return Covariates(np.ascontiguousarray(grid[:, :split]), np.nan_to_num(grid[:, split:]).astype(np.int32))


def _one_value(rows: Rows, name: str, values: Values) -> np.ndarray:
    cells = values.arrays[name]
    if "" in values.categories.get(name, ()):  # a value given only on a series' first row is still its value
        cells = np.where(cells == values.categories[name].index("") + 1, np.nan, cells)
    least, most = np.full(len(rows.names), np.nan), np.full(len(rows.names), np.nan)
    np.fmin.at(least, rows.series, cells)
    np.fmax.at(most, rows.series, cells)
    if (least < most).any():
        series = f"series {rows.names[int(np.argmax(least < most))]!s}" if len(rows.names) > 1 else "the series"
        raise InputError(
            f"The static column {name!r} changes within {series}. Name it with --past or --future instead."
        )
    return least


def _refuse_large_grid(history_rows: float, future_rows: int, columns: int, rows: Rows) -> None:
    if history_rows > max(limits.FREE_SPARSE_ROWS, limits.SPARSITY * len(rows.steps)):
        start, end = rows.calendar.times(np.array([rows.steps.min(), rows.steps.max()])).astype(str)
        raise InputError(
            f"A grid running {rows.calendar.describe()} from {start} to {end} needs {history_rows:,.0f} rows for the"
            f" table's {len(rows.steps):,}. Look for a mistyped time, or name a longer step with --frequency."
        )
    limits.refuse_over(
        (history_rows + future_rows) * columns,
        limits.GRID_VALUES,
        "The series and their horizons hold {} values",
        "Use fewer rows or columns, or a shorter horizon.",
    )


def _gap_notes(panel: Panel, absent: int, values: Values) -> list[str]:
    notes, layout, zero = [], panel.layout, values.options.gaps == "zero"
    if absent:
        treatment = "their target is zero" if zero else "they are masked. If they mean zero, pass --gaps zero"
        notes.append(f"The table has no row for {absent:,} of its {int(panel.lengths.sum()):,} steps; {treatment}.")
    unfilled = len(panel.names) * panel.horizon
    for name, column in zip(
        layout.targets + layout.past.numbers, [*panel.target.T, *panel.past.numbers.T], strict=True
    ):
        empty = (
            int(np.isnan(column).sum())
            - unfilled
            - len(values.masked[name])
            - (0 if zero and name in layout.targets else absent)
        )
        if empty > 0:
            notes.append(f"Masked {counted(empty, 'empty value')} of {name}.")
    return notes
