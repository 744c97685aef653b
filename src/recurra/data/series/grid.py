"""From a table and the roles of its columns to a panel."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from recurra.data.options import SeriesOptions
from recurra.data.series.duplicates import settle_duplicates
from recurra.data.series.layout import Columns, Layout
from recurra.data.series.panel import Covariates, Panel
from recurra.data.series.roles import open_table
from recurra.data.series.rows import Rows, place_rows
from recurra.data.series.values import Values
from recurra.data.tables.cells import counted, listing
from recurra.errors import InputError

MAX_GRID_VALUES = 250_000_000
MAX_SPARSE_ROWS = 2_000_000  # a grid larger than this must be at least 1 / MAX_SPARSITY full
MAX_SPARSITY = 20


def read_panel(
    table: Any, options: SeriesOptions, horizon: int, *, layout: Layout | None = None, future: Any = None
) -> Panel:
    """Put a table on a regular grid, by a fitted model's `layout` or by one found from the table."""
    panel = _read_panel(table, options, horizon, layout)
    pyarrow.default_memory_pool().release_unused()  # a large table's text would otherwise stay resident in training
    return panel if future is None else with_future(panel, future, options)


def _read_panel(table: Any, options: SeriesOptions, horizon: int, layout: Layout | None) -> Panel:
    notes: list[str] = []
    frame, roles = open_table(table, options, layout, notes)
    rows = place_rows(frame, roles["time"], roles["series"], options, layout, notes)
    values = Values(rows.frame, options, _likely_decimal(frame, layout))
    history = _read_targets(values, roles["target"])
    if layout is None:
        past, ahead, static = (
            values.add_covariates(roles[role], history, roles["categorical"]) for role in ("past", "future", "static")
        )
        layout = Layout(
            roles["target"],
            roles["time"],
            roles["series"],
            rows.calendar,
            past,
            ahead,
            static,
            values.categories,
            rows.time_spelling,
            values.decimal,
        )
        notes.insert(
            0,
            f"Time is {listing(layout.time)}, running {rows.calendar.describe()}."
            if layout.time
            else "Time is the order of the rows.",
        )
    else:
        for columns in (layout.past, layout.future, layout.static):
            values.add_known(columns, layout.categories)
    notes += values.notes()
    panel = _fill_grid(rows, values, history, layout, horizon, notes)
    if roles["unused"]:
        notes.append(
            f"Not used: {listing(roles['unused'])}. Name a column with --past, --future or --static to use it."
        )
    return panel


def with_future(panel: Panel, table: Any, options: SeriesOptions) -> Panel:
    """Fill the horizon's known-future values from a table. One with no series column serves every series."""
    layout, horizon, notes = panel.layout, panel.horizon, list(panel.notes)
    if not layout.future.names:
        raise InputError("A table of future rows was given, but the model has no known-future columns (--future).")
    frame, roles = open_table(table, options, layout, notes, future_only=True)
    rows = place_rows(frame, roles["time"], roles["series"], options, layout, [])
    values = Values(rows.frame, options, _likely_decimal(frame, layout))
    values.add_known(layout.future, layout.categories)
    first = rows.steps.min()
    settle_duplicates(
        rows,
        pd.factorize(rows.series * (rows.steps.max() - first + 1) + rows.steps - first)[0],
        values,
        list(values.arrays),
        (),
        notes,
    )

    # For each row of each horizon, (S, horizon), the row of the table that holds it, or -1.
    series = (
        rows.names.astype(str).get_indexer(panel.names.astype(str))
        if roles["series"]
        else np.zeros(len(panel.names), np.int64)
    )
    steps = np.arange(horizon) + (panel.first_steps + panel.lengths)[:, None] * bool(layout.time)
    given = pd.Series(np.arange(len(rows.steps)), pd.MultiIndex.from_arrays([rows.series, rows.steps]))
    wanted = pd.MultiIndex.from_arrays([np.repeat(series, horizon), steps.ravel()])
    sources = given[~given.index.duplicated()].reindex(wanted, fill_value=-1).to_numpy().reshape(-1, horizon)

    places = panel.offsets[1:, None] - horizon + np.arange(horizon)
    future, known = Covariates(panel.future.numbers.copy(), panel.future.codes.copy()), panel.future_known.copy()
    for position, (name, column) in enumerate(
        zip(layout.future.names, [*future.numbers.T, *future.codes.T], strict=True)
    ):
        if name in values.arrays:
            found = np.append(values.arrays[name], np.nan)[sources]
            filled = ~np.isnan(found)
            column[places[filled]] = found[filled]
            known[:, :, position] |= filled
    return replace(panel, future=future, future_known=known, notes=notes + values.notes())


def _likely_decimal(frame: pd.DataFrame, layout: Layout | None) -> str | None:
    mark = frame.attrs.get("decimal")
    return layout.decimal if layout and mark == "?" and layout.decimal in (".", ",") else mark


def _read_targets(values: Values, targets: tuple[str, ...]) -> np.ndarray:
    """Returns which rows have a target that is not empty. Rows after a series' last such row are its future."""
    history = np.zeros(len(values.frame), bool)
    for name in targets:
        values.add_numbers(name)
        observed = ~np.isnan(values.arrays[name])
        if not observed.any():
            raise InputError(f"The target column {name!r} has no values.")
        history |= observed
        history[values.masked[name]] = True
    return history


def _fill_grid(
    rows: Rows, values: Values, history: np.ndarray, layout: Layout, horizon: int, notes: list[str]
) -> Panel:
    observed = np.logical_or.reduce([~np.isnan(values.arrays[name]) for name in layout.targets])
    first, last = np.full(len(rows.names), rows.steps.max() + 1), np.full(len(rows.names), rows.steps.min())
    np.minimum.at(first, rows.series[observed], rows.steps[observed])
    np.maximum.at(last, rows.series[history], rows.steps[history])
    kept = first <= last
    if not kept.all():
        notes.append(
            f"Left out {counted(int(np.sum(~kept)), 'series')} with no target values: {listing(rows.names[~kept], 5)}."
        )
    timed = [*layout.targets, *layout.past.names, *layout.future.names]
    _refuse_large_grid(np.where(kept, last + 1.0 - first, 0).sum(), int(kept.sum()) * horizon, len(timed), rows)
    sizes = np.where(kept, last + 1 - first + horizon, 0)
    ends = np.cumsum(sizes)
    places = rows.steps - first[rows.series]
    outside = (places < 0) | (places >= sizes[rows.series])
    places += (ends - sizes)[rows.series]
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
    if leading := int(np.sum(kept[rows.series] & (rows.steps < first[rows.series]))):
        notes.append(f"Left out {counted(leading, 'row')} before the target's first value.")
    if trailing := int(np.sum(kept[rows.series] & (rows.steps > last[rows.series]))):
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
    if history_rows > max(MAX_SPARSE_ROWS, MAX_SPARSITY * len(rows.steps)):
        start, end = rows.calendar.times(np.array([rows.steps.min(), rows.steps.max()])).astype(str)
        raise InputError(
            f"A grid running {rows.calendar.describe()} from {start} to {end} needs {history_rows:,.0f} rows for the"
            f" table's {len(rows.steps):,}. Look for a mistyped time, or name a longer step with --frequency."
        )
    if (size := (history_rows + future_rows) * columns) > MAX_GRID_VALUES:
        raise InputError(
            f"The series and their horizons hold {size:,.0f} values; the limit is {MAX_GRID_VALUES:,}."
            " Use fewer rows or columns, or a shorter horizon."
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
