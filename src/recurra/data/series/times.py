"""Each row's time, from whichever columns hold it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recurra.data.series import zones
from recurra.data.series.calendar import DAY, MINUTE, SECOND, as_ticks
from recurra.data.series.dates import NO_TIME, Dates, read_clocks, read_dates
from recurra.data.series.time_columns import is_dated, part_of_date
from recurra.data.tables.cells import as_text, distinct
from recurra.errors import InputError

_SPREADSHEET_EPOCH = -25_569 * DAY  # 1899-12-30
_DIGIT_FORMATS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


@dataclass(frozen=True)
class Times:
    """A table has far fewer times than rows, so each is held once and rows point to it."""

    codes: np.ndarray  # (rows,) places in `wall`; -1 for a row with no readable time
    wall: np.ndarray  # ticks of the wall clock, or the numbers themselves; in order of time
    utc: np.ndarray | None = None
    zone: str | None = None
    dated: bool = True
    scale: int = 1
    spelling: str = ""  # how the column was read, where a shorter column might not tell

    def in_zone(self, zone: str | None, series: np.ndarray) -> "Times":
        """The same times on the clocks of `zone`. Of two rows of a series in a repeated hour, the second is later."""
        if zone is None or not self.dated:
            return self
        if self.utc is not None:
            return replace(self, wall=zones.wall_clock(self.utc, zone), zone=zone)
        earlier, later = zones.both_readings(self.wall, zone)
        codes, twice = self.codes.copy(), np.flatnonzero((earlier != later)[self.codes])
        seen = pd.DataFrame({"series": series[twice], "time": codes[twice]})
        newest_first = np.sign(np.diff(codes)).sum() < 0
        codes[twice[seen.duplicated(keep="last" if newest_first else "first")]] += len(earlier)
        used = np.bincount(codes, minlength=2 * len(earlier)) > 0
        times = _sorted(codes, np.tile(self.wall, 2), np.where(used, np.r_[earlier, later], NO_TIME))
        return replace(self, codes=times.codes, wall=times.wall, utc=times.utc, zone=zone)


def read_times(
    frame: pd.DataFrame, columns: tuple[str, ...], order: str | None, spelling: str | None, zone: str | None
) -> Times:
    """`order` and `zone` are the user's. `spelling` is that of the table a model was fitted on, if there is one."""
    if len(columns) > 1:
        return _joined(frame, columns, order, spelling)
    codes, values = distinct(frame[columns[0]])
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if is_dated(values):
        values = pd.Series(pd.DatetimeIndex(values), name=values.name)  # from Arrow's types too
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        dates = pd.DatetimeIndex(values)
        times = _sorted(codes, as_ticks(dates.tz_localize(None)), as_ticks(dates))
        return (
            replace(times, zone=zone or zones.zone_name(values.dtype.tz, times.utc, times.wall))
            if len(times.wall) and times.utc is not None
            else times
        )
    if (numbers := _as_numbers(values)) is not None:
        return _numbered(codes, numbers, columns[0], spelling)
    found = _dates(values, order, spelling)
    utc = None if found.offsets is None else np.where(found.wall == NO_TIME, NO_TIME, found.wall - found.offsets)
    times = replace(_sorted(codes, found.wall, utc), spelling=found.order)
    return (
        times
        if times.utc is None or not len(times.utc)
        else replace(times, zone=zone or zones.zone_of_offsets(times.utc, times.wall))
    )


def row_numbers(series: np.ndarray) -> Times:
    """Each row's place in its own series, from 0."""
    places = pd.Series(series).groupby(series).cumcount().to_numpy()
    return Times(places, np.arange(places.max() + 1), dated=False)


def _sorted(codes: np.ndarray, wall: np.ndarray, utc: np.ndarray | None = None) -> Times:
    moments, firsts, places = np.unique(wall if utc is None else utc, return_index=True, return_inverse=True)
    unread = int(moments[0] == NO_TIME)
    return Times((places - unread)[codes], wall[firsts[unread:]], None if utc is None else moments[unread:])


def _dates(values: pd.Series, order: str | None, spelling: str | None, intraday: bool = False) -> Dates:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if is_dated(values):
        return Dates(as_ticks(pd.DatetimeIndex(values).tz_localize(None)))
    return read_dates(as_text(values), order, spelling, intraday=intraday)


def _as_numbers(values: pd.Series) -> np.ndarray | None:
    """The values, if most are plain numbers."""
    if pd.api.types.is_timedelta64_dtype(values.dtype):
        return values.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    if is_dated(values):
        return None
    if not pd.api.types.is_numeric_dtype(values.dtype):
        text = as_text(values).str.strip()
        plain = text.str.fullmatch(r"[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?")
        if plain.sum() <= (text != "").sum() / 2 or text[plain].str.fullmatch(r"(0[1-9]|1[0-2])\.(19|20)\d\d").all():
            return None
        values = text.where(plain).str.replace(",", ".")
    numbers = values.astype("Float64").to_numpy(np.float64, na_value=np.nan)
    return np.where(np.abs(numbers) < 4e18, numbers, np.nan)


def _numbered(codes: np.ndarray, numbers: np.ndarray, name: str, spelling: str | None) -> Times:
    known = ~np.isnan(numbers)
    ticks = np.full(len(numbers), NO_TIME)
    if not known.any():
        return _sorted(codes, ticks)
    if spelling != "number" and (dates := _number_dates(numbers[known], name.lower())):
        ticks[known] = dates[0]
        return replace(_sorted(codes, ticks), spelling=dates[1])
    scale = 1 if (numbers[known] % 1 == 0).all() else 1_000_000
    ticks[known] = np.round(numbers[known] * scale)
    return replace(_sorted(codes, ticks), dated=False, scale=scale, spelling="number")


def _number_dates(numbers: np.ndarray, name: str) -> tuple[np.ndarray, str] | None:
    """Numbers that stand for dates, such as 20240131, and how they do."""
    low, high = numbers.min(), numbers.max()
    digits = len(f"{low:.0f}")
    if (
        digits in _DIGIT_FORMATS
        and low / 10 ** (digits - 4) >= 1800
        and high / 10 ** (digits - 4) < 2200
        and (numbers % 1 == 0).all()
    ):
        text, form = pd.Series(numbers.astype(np.int64)).astype(str), _DIGIT_FORMATS[digits]
        if digits == 6 and "week" in name:
            text, form = text + " 1", "%G%V %u"
        dates = pd.DatetimeIndex(pd.to_datetime(text, format=form, errors="coerce"))
        if dates.notna().all():
            return as_ticks(dates), "digits"
    if any(word in name for word in ("date", "time", "epoch", "unix")) or name in ("ts", "dt"):
        for per_second in (1, 1e3, 1e6, 1e9):
            if 5e8 * per_second < low and high < 4e9 * per_second:
                return np.round(numbers * (SECOND / per_second)).astype(np.int64), "unix"
    if any(word in name for word in ("date", "datum", "month", "日期")) and low > 10_000 and high < 80_000:
        return np.round(numbers * 86_400).astype(np.int64) * SECOND + _SPREADSHEET_EPOCH, "serial"
    return None


def _joined(frame: pd.DataFrame, columns: tuple[str, ...], order: str | None, spelling: str | None) -> Times:
    """A date, or a year and its parts, followed by a time of day or its parts."""
    parts = {part_of_date(name) or name: name for name in columns}
    if "year" in parts:
        date_parts = [part for part in ("year", "quarter", "month", "week", "day") if part in parts]
        codes, values = distinct(_date_text(frame, {part: parts.pop(part) for part in date_parts}))
    else:
        date = next((part for part in parts if part not in ("hour", "minute", "second")), next(iter(parts)))
        codes, values = distinct(frame[parts.pop(date)])
    found = _dates(values, order, spelling, intraday=bool(parts))
    ticks = found.wall[codes]
    for part, name in parts.items():
        codes, values = distinct(frame[name])
        if part in ("minute", "second"):
            numbers = pd.to_numeric(values, errors="coerce").to_numpy(np.float64, na_value=np.nan)
            clock = numbers * (MINUTE if part == "minute" else SECOND)
            clock = np.where(np.abs(clock) <= DAY, clock, NO_TIME).astype(np.int64)
        else:
            clock = read_clocks(as_text(values))
            if (clock == NO_TIME).all():
                raise InputError(
                    f"Column {name!r} holds no times of day. Several time columns must be a date and a time,"
                    " or a year, month, day and so on."
                )
        ticks = np.where((ticks == NO_TIME) | (clock[codes] == NO_TIME), NO_TIME, ticks + clock[codes])
    codes, unique = pd.factorize(ticks)
    return replace(_sorted(codes, unique), spelling=found.order)


def _date_text(frame: pd.DataFrame, parts: dict[str, str]) -> pd.Series:
    cells = {part: as_text(frame[name]).str.strip().str.removesuffix(".0") for part, name in parts.items()}
    year, label = cells.pop("year"), ", ".join(parts.values())
    if "month" in cells:
        return (year + "-" + cells["month"] + ("-" + cells["day"] if "day" in cells else "")).rename(label)
    if "day" in cells:  # the day of the year
        return pd.to_datetime(year + " " + cells["day"], format="%Y %j", errors="coerce").rename(label)
    if "week" in cells:
        return (year + "-w" + cells["week"].str.lstrip("Ww")).rename(label)
    return (year + "-q" + cells["quarter"].str.lstrip("Qq") if cells else year).rename(label)
