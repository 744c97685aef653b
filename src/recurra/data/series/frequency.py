"""Choosing a calendar: from the spacing of the times, or from the frequency that the user names."""

import re
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from recurra.data.series.calendar import (
    DAY,
    HOUR,
    MINUTE,
    MONDAY,
    MONTH_END,
    SECOND,
    WEEK,
    WEEKDAYS,
    Calendar,
    ClockCalendar,
    MonthCalendar,
    NumberCalendar,
    as_dates,
    day_of_month,
    month_of,
)
from recurra.data.series.times import Times
from recurra.errors import InputError

AnyCalendar = TypeVar("AnyCalendar", bound=Calendar)

_SAMPLED_GAPS = 50_000
_CLOCK_UNITS = {
    "ms|milliseconds?": 1_000,
    "s|secs?|seconds?": SECOND,
    "t|mins?|minutes?": MINUTE,
    "h|hours?|hourly": HOUR,
    "d|b|days?|daily|weekdays?": DAY,
    "w|w-...|weeks?|weekly": WEEK,
}
_MONTH_UNITS = {"b?m[se]?|months?|monthly": 1, "b?q[se]?|quarters?|quarterly": 3, "b?[ya][se]?|years?|yearly": 12}
_ROUND_STEPS = np.array(
    [n * 10**power for power in range(6) for n in (1, 2, 5)]
    + [n * unit for unit in (SECOND, MINUTE) for n in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)]
    + [n * HOUR for n in (1, 2, 3, 4, 6, 8, 12)]
    + [n * DAY for n in (1, 2, 3, 7, 14)]
)


def choose_calendar(times: Times, series: np.ndarray, frequency: str | int | None) -> Calendar:
    """`series` holds each row's series, since spacing is measured within each."""
    earlier, later = _neighbours(times, series)
    if not times.dated:
        return _number_calendar(times, times.wall[later] - times.wall[earlier], frequency)

    def fitted(ticks: np.ndarray) -> Calendar:
        gaps = np.abs(ticks[later] - ticks[earlier])
        return _inferred(ticks, gaps[gaps > 0]) if frequency is None else _named(ticks, str(frequency))

    calendar = replace(fitted(times.wall), zone=times.zone)
    if times.utc is None or not isinstance(calendar, ClockCalendar) or calendar.weekdays or calendar.day_slots:
        return calendar
    # Hours run evenly through a change of the clocks, while days and shifts follow the wall clock.
    if calendar.step > HOUR and (calendar.bins or _misfits(calendar, times.wall) == 0):
        return calendar
    even = replace(fitted(times.utc), zone=times.zone, absolute=True)
    if even.bins:
        return replace(even, origin=int(times.utc[0] - times.wall[0]))
    return even if _misfits(even, times.utc) <= _misfits(calendar, times.wall) or calendar.step <= HOUR else calendar


def refuse_other_frequency(calendar: Calendar, steps: np.ndarray, times: Times, series: np.ndarray) -> None:
    """A table of days would otherwise pass for one of hours with most rows absent. `steps` has one for each time."""
    earlier, later = _neighbours(times, series)
    gaps = steps[later] - steps[earlier]
    if len(gaps) >= 10 and gaps.min() > 1 and gaps.max() < 1.2 * gaps.min():
        raise InputError(
            f"The model's series run {calendar.describe()}, but this table has a row only every {gaps.min():,} of"
            " those steps."
        )


def _neighbours(times: Times, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes of each pair of successive times in a series, thinned out in a large table."""
    count = len(times.wall)
    keys = series * count
    keys += times.codes
    keys.sort()
    # A random sample, since every fifth pair of trading days could be a Friday and a Monday.
    places = (
        np.arange(len(keys) - 1)
        if len(keys) <= _SAMPLED_GAPS
        else np.random.default_rng(0).integers(len(keys) - 1, size=_SAMPLED_GAPS)
    )
    earlier, later = keys[places], keys[places + 1]
    paired = (earlier != later) & (earlier // count == later // count)
    return earlier[paired] % count, later[paired] % count


def _misfits(calendar: Calendar, ticks: np.ndarray) -> int:
    return int(np.sum(calendar.ticks(calendar.locate(ticks)) != ticks))


def _commonest(values: np.ndarray) -> int:
    found, counts = np.unique(values, return_counts=True)
    return int(found[counts.argmax()])


def _even_step(gaps: np.ndarray) -> int | None:
    """The shortest usual gap of which nearly all others are multiples."""
    lengths, counts = np.unique(gaps, return_counts=True)
    for step in [*lengths[counts >= 0.1 * len(gaps)], *lengths[:1]]:
        if counts[lengths % step == 0].sum() >= 0.9 * len(gaps) and np.median(gaps) <= 20 * step:
            return int(step)
    common = int(np.gcd.reduce(lengths))
    return common if np.median(gaps) <= 5 * common else None


def _number_calendar(times: Times, gaps: np.ndarray, frequency: str | int | None) -> Calendar:
    if frequency is not None:
        if not str(frequency).isdecimal() or not 0 < int(frequency) < 10**12:
            raise InputError(f"The times are plain numbers, so frequency must be a whole number, not {frequency!r}.")
        step = int(frequency) * times.scale
    else:
        step = (
            (_even_step(gaps) or _rough_step(gaps, np.array([np.median(gaps)], np.int64))) if len(gaps) else times.scale
        )
    return _aligned(NumberCalendar(step=step, scale=times.scale), times.wall, named=frequency is not None)


def _inferred(ticks: np.ndarray, gaps: np.ndarray) -> Calendar:
    if len(gaps) == 0:
        raise InputError("No series has two different times, which is too few rows to forecast from.")
    step = _even_step(gaps)
    if np.median(gaps) >= 9 * DAY and (months := _inferred_months(ticks, gaps, step)):
        return months
    calendar = ClockCalendar(step=step or _rough_step(gaps, _ROUND_STEPS), origin=MONDAY)
    return _with_opening_times(_aligned(calendar, ticks, named=False), ticks)


def _rough_step(gaps: np.ndarray, candidates: np.ndarray) -> int:
    """The step of a logger whose times wander a little."""
    step = int(candidates[np.abs(np.log(candidates / np.median(gaps))).argmin()])
    multiples = gaps / step
    if np.mean(np.abs(multiples - np.maximum(multiples.round(), 1)) < 0.3) < 0.9:
        raise InputError(
            "The times are not evenly spaced. Name a step and how to combine the rows in each,"
            " such as --frequency D --duplicates sum, or pass --time row to take the rows in order."
        )
    return step


def _aligned(calendar: AnyCalendar, ticks: np.ndarray, named: bool) -> AnyCalendar:
    """Move the origin onto the times. Where a named step holds times all over it, it becomes a bin."""
    phases = (ticks - calendar.origin) % calendar.step
    phase = _commonest(phases)
    if named and (phases != phase).any():
        return replace(calendar, bins=True)
    if np.mean(phases == phase) < 0.1:
        centre = np.angle(np.exp(2j * np.pi * phases / calendar.step).mean()) / (2 * np.pi)
        phase = round(centre * 12) % 12 * calendar.step // 12
    return replace(calendar, origin=calendar.origin + phase)


def _with_opening_times(calendar: ClockCalendar, ticks: np.ndarray) -> ClockCalendar:
    """Leave out the weekdays and times of day that never occur, if the others nearly always do."""
    if DAY % calendar.step or calendar.step < SECOND:
        return calendar
    days, slots = np.divmod(np.sort(pd.unique(calendar.locate(ticks))), DAY // calendar.step)
    span, days_seen = days[-1] - days[0] + 1, len(np.unique(days))
    day_slots = np.flatnonzero(np.bincount(slots))
    if (
        len(day_slots) < DAY // calendar.step
        and days_seen >= 3
        and len(slots) >= 0.8 * len(day_slots) * (days_seen - 1)
    ):
        calendar = replace(calendar, day_slots=tuple(day_slots.tolist()))
    counts = np.bincount(days % 7)
    weekdays = np.flatnonzero(counts > counts.max() / 100)  # one special Saturday in years does not open them all
    long_enough = span >= 21 or (span >= 8 and weekdays.tolist() == [0, 1, 2, 3, 4])
    if len(weekdays) < 7 and long_enough and days_seen >= min(0.7 * span * len(weekdays) / 7, 50):
        calendar = replace(calendar, weekdays=tuple(weekdays.tolist()))
    return calendar


def _inferred_months(ticks: np.ndarray, gaps: np.ndarray, even_step: int | None) -> Calendar | None:
    month_gaps = np.round(gaps / (30.44 * DAY)).astype(np.int64)
    if np.median(gaps) < 26 * DAY:
        days = np.unique(day_of_month(ticks))
        several = 2 <= len(days) <= 3 and len(ticks) > 2 * len(days)
        return MonthCalendar(days=tuple(days.tolist()), clock=_commonest(ticks % DAY)) if several else None
    calendar = _month_calendar(ticks, _even_step(month_gaps[month_gaps > 0]) or 1)
    counts_days = even_step is not None and even_step >= 26 * DAY and _misfits(calendar, ticks) > len(ticks) / 2
    return None if counts_days else calendar


def _month_calendar(ticks: np.ndarray, step: int) -> MonthCalendar:
    """The rule for the day of the month that fits most times."""
    base = MonthCalendar(step=step, origin=_commonest(month_of(ticks) % step), clock=_commonest(ticks % DAY))
    usual_day = _commonest(as_dates(ticks).day.to_numpy())
    rules = [(1, False), (MONTH_END, False), (usual_day, False), (1, True), (MONTH_END, True)]
    return min(
        (replace(base, days=(day,), workdays=workdays) for day, workdays in rules),
        key=lambda rule: _misfits(rule, ticks),
    )


def _named(ticks: np.ndarray, frequency: str) -> Calendar:
    match = re.fullmatch(r"([1-9]\d{0,4})? ?(\S+)", frequency.strip())
    count, unit = (int(match[1] or 1), match[2].lower()) if match else (1, "")
    for pattern, length in _CLOCK_UNITS.items():
        if re.fullmatch(pattern, unit) and not frequency.endswith("MS"):  # MS is month starts, ms milliseconds
            weekday = next((day for day, name in enumerate(WEEKDAYS) if unit == f"w-{name[:3].lower()}"), 0)
            calendar = _aligned(ClockCalendar(step=count * length, origin=MONDAY + weekday * DAY), ticks, named=True)
            if unit.startswith(("b", "weekday")):
                return replace(calendar, step=DAY, weekdays=(0, 1, 2, 3, 4))
            return _with_opening_times(calendar, ticks) if calendar.step < DAY and not calendar.bins else calendar
    for pattern, months in _MONTH_UNITS.items():
        if re.fullmatch(pattern, unit):
            step, at_end = count * months, len(unit) <= 3 and unit.endswith("e")
            if _misfits(found := _month_calendar(ticks, step), ticks) == 0:
                return found
            return MonthCalendar(
                step=step,
                origin=(step - 1) * at_end,
                days=(MONTH_END if at_end else 1,),
                workdays=unit[0] == "b",
                bins=True,
            )
    raise InputError(f"frequency must be like 15min, h, D, B, W, MS, ME, QS or YS, not {frequency!r}.")
