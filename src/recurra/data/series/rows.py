"""A table's rows, each given its series and its step of the calendar."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from recurra.data.options import SeriesOptions
from recurra.data.series.calendar import Calendar, MonthCalendar, NumberCalendar, as_dates
from recurra.data.series.frequency import choose_calendar, refuse_other_frequency
from recurra.data.series.layout import Layout
from recurra.data.series.times import Times, read_times, row_numbers
from recurra.data.series.values import lookalike_notes, read_series
from recurra.data.series.zones import checked_zone
from recurra.data.tables.cells import as_text, counted, listing
from recurra.data.tables.header import is_value
from recurra.errors import InputError

_SPELLING_NOTES = {
    "dmy": "day first",
    "mdy": "month first",
    "ymd": "year first",
    "digits": "as dates written in digits",
    "unix": "as Unix times, in UTC",
    "serial": "as a spreadsheet's day numbers",
}


@dataclass(frozen=True)
class Rows:
    frame: pd.DataFrame  # without the rows that have no place on the calendar
    series: np.ndarray  # (rows,) places in `names`
    steps: np.ndarray  # (rows,)
    names: pd.Index
    shifts: np.ndarray  # (series,) ticks
    calendar: Calendar
    time_spelling: str
    ticks: np.ndarray | None  # (rows,) where the calendar's steps are bins


def place_rows(
    frame: pd.DataFrame,
    time: tuple[str, ...],
    series_columns: tuple[str, ...],
    options: SeriesOptions,
    fitted: Layout | None,
    notes: list[str],
) -> Rows:
    """Rows go on the calendar of a `fitted` layout, or on one chosen for them."""
    zone = fitted.calendar.zone if fitted else options.timezone and checked_zone(options.timezone)
    if time:
        times = read_times(frame, time, options.date_order, fitted.time_spelling if fitted else None, zone)
        frame, times = _without_timeless(frame, time, times, notes)
    series, names = read_series(frame, series_columns)
    notes += lookalike_notes(listing(series_columns), names)
    times = times.in_zone(zone, series) if time else row_numbers(series)
    if times.spelling in _SPELLING_NOTES:
        notes.append(f"Read {time[0]} {_SPELLING_NOTES[times.spelling]}.")
    if times.zone and not zone and times.zone != "UTC" and not isinstance(frame[time[0]].dtype, pd.DatetimeTZDtype):
        notes.append(
            f"Took the times' offsets to mean the zone {times.zone}; --timezone names another,"
            " with its changes of the clock."
        )
    _refuse_stray_time(frame, times)
    calendar = fitted.calendar if fitted else choose_calendar(times, series, options.frequency)
    ticks = _ticks_for(calendar, times)
    codes, steps, is_open = times.codes, calendar.locate(ticks), calendar.is_open(ticks)
    if fitted and options.gaps == "mask":
        refuse_other_frequency(calendar, steps, times, series)
    if not is_open.all():
        kept = is_open[codes]
        if not kept.any():
            raise InputError(f"No row falls on the calendar, which runs {calendar.describe()}.")
        notes.append(
            f"Left out {counted(int(np.sum(~kept)), 'row')} outside the calendar, which runs {calendar.describe()}."
        )
        frame, series, codes = frame[kept], series[kept], codes[kept]
    shifts = _shifts(calendar, ticks - calendar.ticks(steps), codes, series, len(names), notes)
    return Rows(
        frame, series, steps[codes], names, shifts, calendar, times.spelling, ticks[codes] if calendar.bins else None
    )


def _without_timeless(
    frame: pd.DataFrame, time: tuple[str, ...], times: Times, notes: list[str]
) -> tuple[pd.DataFrame, Times]:
    """Drop totals, footnotes and rows with an empty time. A time that is merely mistyped is an error."""
    timeless = times.codes < 0
    if not timeless.any():
        return frame, times
    rows = frame[timeless]
    written = reduce(lambda left, right: left + " " + right, [as_text(rows[name]) for name in time]).str.strip()
    mistyped = np.array(written.str.contains(r"\d") & ~written.str.contains(r"^(?:#|[Tt]otal|\D+:)"), bool)
    others = rows.drop(columns=list(time)).iloc[:100]
    mistyped[:100] &= [any(is_value(str(cell)) for cell in row) for row in others.itertuples(index=False)] or True
    if mistyped.any() or np.sum(written != "") > len(times.wall) / 2 or not len(times.wall):
        place = int(mistyped.argmax() if mistyped.any() else (written != "").argmax())
        raise InputError(
            f"Row {rows.index[place]:,} has {written.iloc[place]!r:.60} in {listing(time)}, which is not "
            + (
                "a time in the format of the other rows."
                if len(times.wall)
                else "a date or a number. Name the time column with --time,"
                " or pass --time row to take the rows in order."
            )
        )
    examples = written[written != ""].unique()[:3]
    notes.append(
        f"Left out {counted(len(rows), 'row')} with no time" + (f" ({listing(examples)})." if len(examples) else ".")
    )
    return frame[~timeless], replace(times, codes=times.codes[~timeless])


def _refuse_stray_time(frame: pd.DataFrame, times: Times) -> None:
    """One mistyped year would otherwise move the whole forecast, or fill memory with empty rows."""
    if len(times.wall) < 12:
        return
    gaps = np.diff(times.wall).astype(np.float64)
    widest = int(gaps.argmax())
    before, after = widest + 1, len(gaps) - widest
    if gaps[widest] > 3 * (gaps.sum() - gaps[widest]) and min(before, after) <= max(1, len(gaps) // 200):
        stray, nearest = (widest, widest + 1) if before < after else (widest + 1, widest)
        ticks = times.wall[[stray, nearest]]
        shown = as_dates(ticks).astype(str) if times.dated else [f"{tick / times.scale:.15g}" for tick in ticks]
        row = frame.index[int(np.argmax(times.codes == stray))]
        raise InputError(
            f"Row {row:,} has the time {shown[0]}, far from all others (the nearest is {shown[1]})."
            " Correct or remove it."
        )


def _ticks_for(calendar: Calendar, times: Times) -> np.ndarray:
    if calendar.dated != times.dated:
        kinds = ("dates", "plain numbers") if calendar.dated else ("plain numbers", "dates")
        raise InputError("The model was fitted on times that are {}, but this table's are {}.".format(*kinds))
    if isinstance(calendar, NumberCalendar) and calendar.scale != times.scale:
        return times.wall * calendar.scale // times.scale
    return times.utc if calendar.absolute and times.utc is not None else times.wall


def _shifts(
    calendar: Calendar, misses: np.ndarray, codes: np.ndarray, series: np.ndarray, count: int, notes: list[str]
) -> np.ndarray:
    """How far each series steadily runs off the calendar. `misses` holds that distance for each time."""
    if not misses.any() or calendar.bins:
        return np.zeros(count, np.int64)
    by_row = misses[codes]
    least, most = np.full(count, misses.max()), np.full(count, misses.min())
    np.minimum.at(least, series, by_row)
    np.maximum.at(most, series, by_row)
    shifts = np.where((least == most) & (not isinstance(calendar, MonthCalendar)), least, 0)
    if moved := int(np.sum(by_row != shifts[series])):
        notes.append(f"Moved the times of {counted(moved, 'row')} onto the calendar, which runs {calendar.describe()}.")
    return shifts
