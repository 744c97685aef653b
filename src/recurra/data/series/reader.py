"""From a table and the roles of its columns to a panel."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recurra.data.options import SeriesOptions
from recurra.data.series.duplicates import settle_duplicates
from recurra.data.series.grid import fill_grid
from recurra.data.series.layout import Columns, Layout
from recurra.data.series.panel import Covariates, Panel
from recurra.data.series.partial_bins import empty_partial_bins
from recurra.data.series.roles import Roles, open_table
from recurra.data.series.rows import Rows, place_rows
from recurra.data.series.values import Values
from recurra.data.tables.cells import listing, release_memory
from recurra.errors import InputError


def read_panel(
    table: Any, options: SeriesOptions, horizon: int, *, layout: Layout | None = None, future: Any = None
) -> Panel:
    """Put a table on a regular grid, by a fitted model's `layout` or by one found from the table."""
    panel = _read_panel(table, options, horizon, layout)
    release_memory()
    return panel if future is None else with_future(panel, future, options)


def _read_panel(table: Any, options: SeriesOptions, horizon: int, layout: Layout | None) -> Panel:
    notes: list[str] = []
    frame, roles = open_table(table, options, layout, notes)
    rows = place_rows(frame, roles["time"], roles["series"], options, layout, notes)
    values = Values(rows.frame, options, _likely_decimal(frame, layout))
    history = _read_targets(values, roles["target"])
    history &= ~empty_partial_bins(rows, values, roles["target"], notes)
    if layout is None:
        layout = _new_layout(roles, rows, values, history)
        notes.insert(0, layout.describe_time())
    else:
        for columns in (layout.past, layout.future, layout.static):
            values.add_known(columns, layout.categories)
    notes += values.notes()
    panel = fill_grid(rows, values, history, layout, horizon, notes)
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


def _new_layout(roles: Roles, rows: Rows, values: Values, history: np.ndarray) -> Layout:
    def covariates(role: str) -> Columns:
        return values.add_covariates(roles[role], history, roles["categorical"])

    return Layout(
        targets=roles["target"],
        time=roles["time"],
        series=roles["series"],
        calendar=rows.calendar,
        past=covariates("past"),
        future=covariates("future"),
        static=covariates("static"),
        categories=values.categories,
        time_spelling=rows.time_spelling,
        decimal=values.decimal,
    )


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
