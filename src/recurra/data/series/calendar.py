"""Calendars: two-way maps between times and whole-numbered steps, which continue past any table's end.

Times are int64 ticks: microseconds since 1970 for dates, or the time itself for a numbered series.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from recurra.errors import InputError

SECOND = 1_000_000
MINUTE, HOUR, DAY, WEEK = 60 * SECOND, 3_600 * SECOND, 86_400 * SECOND, 604_800 * SECOND
YEAR = 31_557_600 * SECOND
MONDAY = 4 * DAY  # 1970-01-05
MONTH_END = 31
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
UNITS = {
    "week": WEEK,
    "day": DAY,
    "hour": HOUR,
    "minute": MINUTE,
    "second": SECOND,
    "millisecond": 1_000,
    "microsecond": 1,
}


def as_dates(ticks: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.asarray(ticks, np.int64).view("datetime64[us]"))


def as_ticks(dates: pd.DatetimeIndex) -> np.ndarray:
    """Ticks of the wall clock, or of UTC if the dates have a zone."""
    return dates.to_numpy("datetime64[us]").view(np.int64)


def refuse_far_years(ticks: np.ndarray) -> None:
    """Time zones work on Python's dates, which run from the year 1 to 9999."""
    if len(ticks) and not (2 - 1970) * YEAR < ticks.min() <= ticks.max() < (9998 - 1970) * YEAR:
        raise InputError("Times in a time zone must lie between the years 2 and 9998. Look for a mistyped year.")


def month_of(ticks: np.ndarray) -> np.ndarray:
    return ticks.view("datetime64[us]").astype("datetime64[M]").view(np.int64)


def day_of_month(ticks: np.ndarray) -> np.ndarray:
    """The day of the month, with every month's last day as MONTH_END."""
    dates = as_dates(ticks)
    return np.where(dates.is_month_end, MONTH_END, dates.day)


@dataclass(frozen=True, kw_only=True)
class Calendar:
    step: int = 1
    origin: int = 0
    zone: str | None = None
    absolute: bool = False  # ticks count UTC, so steps are even across a change of the clocks; else the wall clock
    bins: bool = False  # a time belongs to the step that contains it, rather than to the nearest

    @property
    def dated(self) -> bool:
        return True

    @property
    def seconds(self) -> float | None:
        """The usual length of a step."""
        return None

    @property
    def seasons(self) -> tuple[int, ...]:
        """The lengths in steps of the calendar's own cycles, shortest first."""
        return ()

    def describe(self) -> str:
        raise NotImplementedError

    def ticks(self, steps: np.ndarray) -> np.ndarray:
        return self.origin + steps * self.step

    def locate(self, ticks: np.ndarray) -> np.ndarray:
        return (ticks - self.origin + (0 if self.bins else self.step // 2)) // self.step

    def bin_edges(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first tick of each step's bin, and the first after it."""
        starts = self.ticks(steps)
        return starts, starts + self.step

    def is_open(self, ticks: np.ndarray) -> np.ndarray:
        """False for times, such as a weekend's, at which the calendar has no step."""
        return np.ones(len(ticks), bool)

    def times(self, steps: np.ndarray) -> pd.Index:
        return self.labels(self.ticks(np.asarray(steps, np.int64)))

    def labels(self, ticks: np.ndarray) -> pd.Index:
        """Ticks as the user knows them: timestamps in local time, or numbers."""
        dates = as_dates(ticks)
        if self.zone is None:
            return dates
        refuse_far_years(ticks)
        if self.absolute:
            return dates.tz_localize("UTC").tz_convert(self.zone)
        return dates.tz_localize(self.zone, ambiguous=np.ones(len(dates), bool), nonexistent="shift_forward")

    def to_state(self) -> dict[str, Any]:
        return {"kind": next(kind for kind, cls in _KINDS.items() if type(self) is cls), **asdict(self)}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Calendar":
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in state.items()
        }
        return _KINDS[values.pop("kind")](**values)


@dataclass(frozen=True, kw_only=True)
class NumberCalendar(Calendar):
    scale: int = 1  # ticks in one unit of time, where times are fractions

    @property
    def dated(self) -> bool:
        return False

    def describe(self) -> str:
        return f"in steps of {self.step / self.scale:.10g}"

    def labels(self, ticks: np.ndarray) -> pd.Index:
        return pd.Index(ticks if self.scale == 1 else ticks / self.scale)


@dataclass(frozen=True, kw_only=True)
class ClockCalendar(Calendar):
    """Steps of a fixed length, perhaps only on some days of the week and at some times of day."""

    weekdays: tuple[int, ...] = ()  # Monday is 0; empty for all
    day_slots: tuple[int, ...] = ()  # steps from midnight; empty for all

    @property
    def seconds(self) -> float:
        return self.step / SECOND

    @property
    def seasons(self) -> tuple[int, ...]:
        per_day = len(self.day_slots) or DAY / self.step
        per_week = per_day * (len(self.weekdays) or 7)
        shorter = [unit // self.step for unit in (MINUTE, HOUR) if self.step < unit / 30 and unit % self.step == 0]
        cycles = [
            *shorter,
            *(cycle for cycle in (per_day, per_week) if abs(cycle - round(cycle)) < 1e-6),
            per_week * YEAR / WEEK,
        ]
        return tuple(sorted({round(cycle) for cycle in cycles if cycle >= 2}))

    def describe(self) -> str:
        unit, length = next((unit, length) for unit, length in UNITS.items() if self.step % length == 0)
        words = {WEEK: "weekly", DAY: "daily", HOUR: "hourly"}.get(self.step)
        words = words or (f"every {unit}" if self.step == length else f"every {self.step // length} {unit}s")
        if unit == "week":
            words += f" on {WEEKDAYS[(self.origin - MONDAY) // DAY % 7]}s"
        if self.weekdays:
            words += (
                " on weekdays"
                if self.weekdays == (0, 1, 2, 3, 4)
                else " on " + ", ".join(WEEKDAYS[day][:3] for day in self.weekdays)
            )
        return words + (f", {len(self.day_slots)} steps a day" if self.day_slots else "")

    def ticks(self, steps: np.ndarray) -> np.ndarray:
        if (slots := self._week_slots()) is not None:
            weeks, places = np.divmod(steps, len(slots))
            steps = weeks * (WEEK // self.step) + slots[places]
        return super().ticks(steps)

    def locate(self, ticks: np.ndarray) -> np.ndarray:
        steps = super().locate(ticks)
        if (slots := self._week_slots()) is None:
            return steps
        weeks, places = np.divmod(steps, WEEK // self.step)
        return weeks * len(slots) + np.searchsorted(slots, places)

    def is_open(self, ticks: np.ndarray) -> np.ndarray:
        slots = self._week_slots()
        return super().is_open(ticks) if slots is None else np.isin(super().locate(ticks) % (WEEK // self.step), slots)

    def _week_slots(self) -> np.ndarray | None:
        """The open steps of a week, counted from the origin, which is then on a Monday; None if all are open."""
        if not self.weekdays and not self.day_slots:
            return None
        per_day = DAY // self.step
        return np.add.outer(
            np.array(self.weekdays or range(7)) * per_day, np.array(self.day_slots or range(per_day))
        ).ravel()


@dataclass(frozen=True, kw_only=True)
class MonthCalendar(Calendar):
    """`step` counts months, and `origin` is the month within each period that names it."""

    days: tuple[int, ...] = (1,)  # several for half-months and the like
    workdays: bool = False  # a day on a weekend moves to the nearest weekday inside the month
    clock: int = 0

    @property
    def seconds(self) -> float:
        return YEAR / SECOND / 12 * self.step / len(self.days)

    @property
    def seasons(self) -> tuple[int, ...]:
        cycles = (len(self.days), 12 // self.step * len(self.days) if 12 % self.step == 0 else 1)
        return tuple(cycle for cycle in cycles if cycle >= 2)

    def describe(self) -> str:
        words = {1: "monthly", 3: "quarterly", 12: "yearly"}.get(self.step, f"every {self.step} months")
        day = "weekday" if self.workdays else "day"
        if self.days == (1,) and not self.workdays:
            return words
        return f"{words} on " + " and ".join(
            {1: f"the first {day}", MONTH_END: f"the last {day}"}.get(number, f"day {number}") for number in self.days
        )

    def ticks(self, steps: np.ndarray) -> np.ndarray:
        periods, places = np.divmod(steps, len(self.days))
        months = (periods * self.step + self.origin).astype("datetime64[M]")
        first, after = months.astype("datetime64[D]"), (months + np.timedelta64(1, "M")).astype("datetime64[D]")
        days = np.minimum(
            first + (np.array(self.days)[places] - 1).astype("timedelta64[D]"), after - np.timedelta64(1, "D")
        )
        if self.workdays:
            days = np.busday_offset(days, 0, roll="backward" if self.days == (MONTH_END,) else "forward")
        return days.view(np.int64) * DAY + self.clock

    def locate(self, ticks: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.days[1:], day_of_month(ticks), side="right")
        return month_of(ticks) // self.step * len(self.days) + places

    def bin_edges(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        months = (np.stack([steps, steps + 1]) * self.step).astype("datetime64[M]")
        starts, stops = months.astype("datetime64[us]").view(np.int64)
        return starts, stops


_KINDS: dict[str, type[Calendar]] = {"number": NumberCalendar, "clock": ClockCalendar, "month": MonthCalendar}
