"""Rows of one series that share a step."""

import numpy as np
import pandas as pd

from recurra.data.series.calendar import HOUR, ClockCalendar
from recurra.data.series.rows import Rows
from recurra.data.series.values import Values
from recurra.data.series.zones import clocks_go_back_at
from recurra.data.tables.cells import counted
from recurra.errors import InputError


def settle_duplicates(
    rows: Rows, places: np.ndarray, values: Values, columns: list[str], targets: tuple[str, ...], notes: list[str]
) -> None:
    """Give rows that share a place in the grid the same values, in `values.arrays`. A place of -1 is outside it."""
    taken = np.zeros(places.max() + 2, bool)
    taken[places] = True
    if np.count_nonzero(taken[:-1]) == np.count_nonzero(places >= 0):
        return
    repeated = np.flatnonzero((np.bincount(places + 1) > 1)[places + 1] & (places >= 0))
    rule, codes = values.options.duplicates, pd.factorize(places[repeated])[0]
    groups = pd.DataFrame({name: values.arrays[name][repeated] for name in columns}).groupby(codes)
    conflicts = groups.min() < groups.max()
    disputed = conflicts.any(axis=1).to_numpy()
    message = f"Merged {counted(len(repeated) - len(disputed), 'row')} into others with the same time"
    if disputed.any() and rule == "error":
        firsts = repeated[np.unique(codes, return_index=True)[1]]
        unexplained = disputed.copy()
        unexplained[disputed] = ~(_clocks_went_back(rows, firsts[disputed]) & (np.bincount(codes)[disputed] == 2))
        if unexplained.any():
            group = int(unexplained.argmax())
            raise _conflict(
                rows, repeated[codes == group], str(conflicts.iloc[group].idxmax()), values, int(unexplained.sum())
            )
        rule, message = (
            "mean",
            f"{message}, averaging the hour that repeats when the clocks go back; --timezone keeps both",
        )
    else:
        message += " and values" if rule == "error" else f", taking the {rule}"
    notes.append(f"{message}.")
    for name in columns:
        if rule == "last" or (rule == "error" or rule == "first" or name in values.categories):
            merged = groups[name].last() if rule == "last" else groups[name].first()
        else:
            merged = groups[name].sum(min_count=1) if rule == "sum" and name in targets else groups[name].mean()
        values.arrays[name][repeated] = merged.to_numpy()[codes]


def _clocks_went_back(rows: Rows, chosen: np.ndarray) -> np.ndarray:
    calendar = rows.calendar
    if not isinstance(calendar, ClockCalendar) or calendar.step > HOUR or calendar.absolute or calendar.bins:
        return np.zeros(len(chosen), bool)
    steps, places = np.unique(rows.steps[chosen], return_inverse=True)
    return clocks_go_back_at(calendar.ticks(steps))[places] if len(steps) < 10_000 else np.zeros(len(chosen), bool)


def _conflict(rows: Rows, group: np.ndarray, column: str, values: Values, count: int) -> InputError:
    numbers = values.arrays[column][group]
    first, second = np.sort(group[[np.nanargmin(numbers), np.nanargmax(numbers)]])
    time = rows.calendar.times(rows.steps[[first]]).astype(str)[0]
    where = f" of {rows.names[rows.series[first]]!s}" if len(rows.names) > 1 else ""
    cells = rows.frame[column]
    fix = "--duplicates first, last, mean or sum settles them."
    if key := _series_column(rows, values):
        fix = f"If each {key} is a series of its own, add --series {key!r}. Otherwise {fix}"
    return InputError(
        f"Rows {cells.index[first]:,} and {cells.index[second]:,} both fall on {time}{where}, but {column} is"
        f" {cells.iloc[first]!s:.40} in one and {cells.iloc[second]!s:.40} in the other"
        f" ({counted(count, 'such time')}).\n{fix}"
    )


def _series_column(rows: Rows, values: Values) -> str | None:
    """An unused column that would tell the clashing rows apart."""
    head = slice(200_000)
    keys = pd.DataFrame({"series": rows.series[head], "step": rows.steps[head]})
    clashes = keys.duplicated().sum()
    for name in rows.frame.columns.difference(list(values.arrays), sort=False)[:50]:
        labels = rows.frame[name].iloc[head].astype(str).to_numpy()
        if (
            len(pd.unique(labels)) <= len(keys) / 3
            and keys.assign(label=labels).duplicated().sum() < clashes / 100
            and clashes > len(keys) / 10
        ):
            return name
    return None
