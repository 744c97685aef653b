"""Finding the column, or columns, that hold a table's time."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from recurra.data.series.dates import NO_TIME, read_dates
from recurra.data.tables.cells import as_text, cell_text
from recurra.errors import InputError

_PARTS = {
    "year": "year|yr|yyyy|yy|年|年份|jahr|année|año",
    "quarter": "quarter|qtr|季度",
    "month": "month|mon|mo|mm|月|月份|monat|mois|mes",
    "week": "week|wk|周",
    "day": "day|dd|dy|日|tag|jour|día|dia",
    "hour": "hour|hr|hh|时|小时|stunde|heure|hora",
    "minute": "minute|分",
    "second": "second|sec|秒",
}
_TIME_NAME = re.compile(
    r"(.*[\W_])?(date|datetime|timestamp|datum|fecha)([\W_].*)?|time|ds|ts|t|time_?(idx|index|step)|step|period|epoch|日期|时间",
    re.I,
)
_CLOCK = r"(0 days |18\d\d-\d\d-\d\d )?\d{1,2}(:\d\d(:\d\d(\.\d+)?)?|\.\d\d\.\d\d) ?([AaPp][Mm])?"


def part_of_date(name: str) -> str | None:
    """Which part of a date a column of this name holds."""
    return next((part for part, pattern in _PARTS.items() if re.fullmatch(pattern, name, re.I)), None)


def is_dated(column: pd.Series) -> bool:
    return pd.api.types.is_datetime64_any_dtype(column.dtype) or isinstance(column.dtype, pd.PeriodDtype)


def find_time(frame: pd.DataFrame, taken: Collection[str], covariates: Collection[str]) -> tuple[str, ...]:
    """The columns of the time, or none if only the order of the rows tells it. Those `taken` have other roles."""
    sample = pd.concat([frame[:20], *(frame[row : row + 1] for row in range(20, len(frame), len(frame) // 20 + 1))])
    sample = sample.apply(lambda column: column.map(cell_text) if column.dtype == object else column)  # lists too
    names = [name for name in frame.columns if name not in taken]
    parts = {part: name for name in reversed(names) if (part := part_of_date(name))}
    free = [name for name in names if name not in covariates]
    return _date_and_clock(frame, sample[names], parts) or _year_and_parts(parts) or _counter(frame, free)


def _date_and_clock(frame: pd.DataFrame, sample: pd.DataFrame, parts: dict[str, str]) -> tuple[str, ...]:
    dated = [name for name in sample.columns if _holds_dates(sample[name])]
    if not dated:
        return ()
    date = max(dated, key=lambda name: (sample[name].nunique(), bool(_TIME_NAME.fullmatch(name))))
    others = sample.columns.drop(date)
    clocks = (
        [name for name in others if _share(sample[name], _CLOCK) > 0.8][:1]
        or [parts[part] for part in ("hour", "minute") if part in parts and "hour" in parts]
        or [name for name in others if name.lower() == "time" and _share(sample[name], r"\d{1,4}") > 0.8]
    )
    if clocks and _needs_clock(frame, date, clocks):
        return (date, *clocks)
    varies = sample[date].nunique() > 1 or frame[date].nunique() > 1  # the date of an export does not
    return (date,) if varies or _TIME_NAME.fullmatch(date) else ()


def _year_and_parts(parts: dict[str, str]) -> tuple[str, ...]:
    for finer in (["month", "day"], ["month"], ["week"], ["quarter"], ["day"]):
        if parts.keys() >= {"year", *finer}:
            clock = [part for part in ("hour", "minute", "second") if part in parts and "day" in finer]
            return tuple(parts[part] for part in ("year", *finer, *clock))
    return ()


def _counter(frame: pd.DataFrame, names: list[str]) -> tuple[str, ...]:
    """A column named like time, or a unit of time that counts up rather than going round as an hour of the day does."""
    named = [name for name in names if _TIME_NAME.fullmatch(name) and name != "T"]  # T is a temperature
    sizes = {name: frame[name].nunique() for name in names if part_of_date(name)}
    counting = [name for name, size in sizes.items() if size > min(60, len(frame) / 2)]
    years = [name for name, size in sizes.items() if part_of_date(name) == "year" and size > 1]
    return tuple([*named, *counting, *years][:1])


def _needs_clock(frame: pd.DataFrame, date: str, clocks: list[str]) -> bool:
    """Whether the date lacks a time of day, and several occur on one date."""
    head = frame[[date, *clocks]].iloc[:100_000].drop_duplicates()
    dates = head[date].drop_duplicates()
    return len(head) > len(dates) and not as_text(dates[:200]).str.contains(r"(?:[1-9]\d|\d[1-9]|\b[1-9]):\d\d").any()


def _share(sample: pd.Series, pattern: str) -> float:
    """The share of the filled cells that match."""
    text = as_text(sample).str.strip()
    return float(text.str.fullmatch(pattern).sum() / max((text != "").sum(), 1))


def _holds_dates(sample: pd.Series) -> bool:
    if is_dated(sample):
        return True
    if (
        pd.api.types.is_numeric_dtype(sample.dtype)
        or _share(sample, r"[-+]?\d*[.,]?\d*|\D*|.{50,}") > 0.5
        or _share(sample, _CLOCK) > 0.5
    ):
        return False
    text = as_text(sample)
    try:
        return bool(np.mean(read_dates(text[text != ""]).wall != NO_TIME) > 0.5)
    except InputError:  # dates, in an order that this sample leaves open
        return True
