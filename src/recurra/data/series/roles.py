"""Matching the columns that the user named, or that a model was fitted on, to a table's own."""

from collections import Counter
from typing import Any

import pandas as pd

from recurra.data.options import SeriesOptions
from recurra.data.series.layout import Layout
from recurra.data.series.time_columns import find_time, is_dated
from recurra.data.tables import find_column, read_table
from recurra.data.tables.cells import listing, matching_column
from recurra.errors import InputError
from recurra.options import as_tuple

Roles = dict[str, tuple[str, ...]]

_ROLES = ("target", "time", "series", "past", "future", "static")


def open_table(
    table: Any, options: SeriesOptions, layout: Layout | None, notes: list[str], future_only: bool = False
) -> tuple[pd.DataFrame, Roles]:
    """The table, and its columns in each role and "unused". With a layout, the columns take the layout's names."""
    if layout is None:
        wanted = {role: tuple(map(str, as_tuple(getattr(options, role)))) for role in (*_ROLES, "categorical")}
    else:
        columns = (
            layout.targets,
            layout.time,
            layout.series,
            layout.past.names,
            layout.future.names,
            layout.static.names,
        )
        wanted = dict(zip(_ROLES, columns, strict=True))
    frame = read_table(table, options, expected=[name for names in wanted.values() for name in names], notes=notes)
    if layout is None:
        return frame, _new_roles(frame, wanted)
    if future_only:
        wanted = {"time": layout.time, "series": _present(frame, layout.series) and layout.series}
        wanted["future"] = _present(frame, layout.future.names) or layout.future.names
    dated = [name for name in frame.columns if is_dated(frame[name])]
    if len(layout.time) == len(dated) == 1 and not _present(
        frame, layout.time
    ):  # an index in one, a column in the other
        frame = frame.rename(columns={dated[0]: layout.time[0]})
    renames = {
        find_column(frame, name, f"the model's {role}"): name for role, names in wanted.items() for name in names
    }
    return frame.rename(columns=renames), {**wanted, "unused": ()}


def _present(frame: pd.DataFrame, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if matching_column(frame.columns, name))


def _new_roles(frame: pd.DataFrame, wanted: Roles) -> Roles:
    by_row = wanted["time"] == ("row",) and "row" not in frame.columns
    roles = {role: _find(frame, () if by_row and role == "time" else names, role) for role, names in wanted.items()}
    covariates = roles["past"] + roles["future"] + roles["static"]
    for name, count in Counter(roles["target"] + covariates).items():
        if count > 1 or (name in roles["target"] and name in roles["time"] + roles["series"]):
            both = " and ".join(f"--{role}" for role, names in roles.items() if name in names)
            raise InputError(f"Column {name!r} is named for {both}; it can have only one of those roles.")
    for name in set(roles["categorical"]) - set(covariates):
        raise InputError(f"The categorical column {name!r} also needs a role: --past, --future or --static.")
    if not roles["time"] and not by_row:
        roles["time"] = find_time(frame, roles["target"] + roles["series"] + roles["static"], covariates)
    roles["unused"] = tuple(frame.columns.difference([name for names in roles.values() for name in names], sort=False))
    if not roles["target"]:
        if len(roles["unused"]) != 1:
            raise InputError(f"Name the column to forecast with --target. The columns are {listing(frame.columns)}.")
        roles["target"], roles["unused"] = roles["unused"], ()
    return roles


def _find(frame: pd.DataFrame, names: tuple[str, ...], role: str) -> tuple[str, ...]:
    """A name with commas in it is a list of names, unless a column has just that name."""
    parts = [part for name in names for part in ([name] if matching_column(frame.columns, name) else name.split(","))]
    return tuple(dict.fromkeys(find_column(frame, part, f"--{role}") for part in parts))
