"""Many series on one regular grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from recurra.data.series.calendar import NumberCalendar, as_ticks
from recurra.data.series.layout import Layout
from recurra.data.series.zones import both_readings
from recurra.data.tables.cells import counted, listing
from recurra.errors import InputError

_ARRAYS = ("offsets", "first_steps", "shifts", "target", "future_known")
_ROLES = ("past", "future", "static")


@dataclass(frozen=True)
class Covariates:
    numbers: np.ndarray  # (rows, k) float32; NaN is missing
    codes: np.ndarray  # (rows, c) int32; 0 is missing or unseen, and the layout's categories count from 1

    def take(self, rows: np.ndarray) -> "Covariates":
        return Covariates(self.numbers[rows], self.codes[rows])


@dataclass(frozen=True)
class Panel:
    """S series end to end, N rows in all. Series s is rows offsets[s]:offsets[s + 1].

    The last `horizon` rows of each are its future, where targets and past covariates are missing.
    """

    layout: Layout
    horizon: int
    names: pd.Index  # (S,) sorted
    offsets: np.ndarray  # (S + 1,)
    first_steps: np.ndarray  # (S,) the calendar's step at each series' first row
    shifts: np.ndarray  # (S,) ticks by which a series runs off the calendar, as weeks from another weekday do
    target: np.ndarray  # (N, targets) float64; NaN is missing
    past: Covariates  # N rows
    future: Covariates  # N rows
    static: Covariates  # S rows
    future_known: np.ndarray  # (S, horizon, known-future columns) bool
    notes: list[str] = field(default_factory=list)

    @property
    def lengths(self) -> np.ndarray:
        """Rows of history in each series."""
        return np.diff(self.offsets) - self.horizon

    def steps(self) -> np.ndarray:
        """The calendar's step at each row."""
        return np.arange(self.offsets[-1]) + np.repeat(self.first_steps - self.offsets[:-1], np.diff(self.offsets))

    def times(self, rows: np.ndarray) -> pd.Index:
        rows = np.asarray(rows, np.int64)
        series = np.searchsorted(self.offsets, rows, side="right") - 1
        calendar = self.layout.calendar
        return calendar.labels(
            calendar.ticks(rows + (self.first_steps - self.offsets[:-1])[series]) + self.shifts[series]
        )

    def rows_at(self, time: Any) -> np.ndarray:
        """Each series' first row at or after a time. It lies outside the series if the time does."""
        calendar, ticks = self.layout.calendar, self._ticks_of(time) - self.shifts
        steps = calendar.locate(ticks)
        return self.offsets[:-1] + steps + (calendar.ticks(steps) < ticks) - self.first_steps

    def require_future(self) -> None:
        """Refuse to forecast without every known-future value of the horizon."""
        series, steps = np.nonzero(~self.future_known.all(axis=2))
        if len(series) == 0:
            return
        columns = np.array(self.layout.future.names)[~self.future_known.all(axis=(0, 1))]
        times = self.times((self.offsets[series + 1] - self.horizon + steps)[:3]).astype(str)
        rows = [
            f"{time} of {self.names[s]!s}" if self.layout.series else time
            for time, s in zip(times, series[:3].tolist(), strict=False)
        ]
        raise InputError(
            f"Known-future values of {listing(columns)} are missing for {counted(len(series), 'row')} of the horizon:"
            f" {', '.join(rows)}{', ...' if len(series) > 3 else '.'}\n"
            "Add those rows to the table with an empty target, or give them as a second table (--future-table,"
            " future=)."
        )

    def tail(self, length: int) -> "Panel":
        """The last `length` rows of each series' history, with its future."""
        dropped = np.maximum(self.lengths - length, 0)
        sizes = np.diff(self.offsets) - dropped
        offsets = np.r_[0, np.cumsum(sizes)]
        rows = np.arange(offsets[-1]) + np.repeat(self.offsets[1:] - offsets[1:], sizes)
        return replace(
            self,
            offsets=offsets,
            first_steps=self.first_steps + dropped,
            target=self.target[rows],
            past=self.past.take(rows),
            future=self.future.take(rows),
        )

    def to_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        for role in _ROLES:
            arrays |= {f"{role}.{name}": array for name, array in vars(getattr(self, role)).items()}
        return {"layout": self.layout.to_state(), "horizon": self.horizon, "names": self.names.tolist()}, arrays

    @classmethod
    def from_state(cls, state: dict[str, Any], arrays: Mapping[str, Any]) -> "Panel":
        parts: dict[str, Any] = {name: np.asarray(arrays[name]) for name in _ARRAYS}
        for role in _ROLES:
            parts[role] = Covariates(np.asarray(arrays[f"{role}.numbers"]), np.asarray(arrays[f"{role}.codes"]))
        return cls(Layout.from_state(state["layout"]), state["horizon"], pd.Index(state["names"]), **parts)

    def _ticks_of(self, time: Any) -> int:
        calendar = self.layout.calendar
        try:
            if isinstance(calendar, NumberCalendar):
                return int(np.ceil(round(float(time) * calendar.scale, 3)))
            stamps = pd.DatetimeIndex([str(time) if isinstance(time, Real) else time])
            if stamps.hasnans:
                raise ValueError(time)
        except (ValueError, TypeError, OverflowError):
            wanted = "a date such as 2024-01-31" if calendar.dated else "a number, as the table's times are"
            raise InputError(f"The time {time!r} is not {wanted}.") from None
        if stamps.tz is not None:
            return int(
                as_ticks(
                    stamps if calendar.absolute else stamps.tz_convert(calendar.zone or stamps.tz).tz_localize(None)
                )[0]
            )
        wall = as_ticks(stamps)
        return int((both_readings(wall, calendar.zone)[0] if calendar.absolute and calendar.zone else wall)[0])
