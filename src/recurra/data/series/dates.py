"""Dates and times of day, from text. A column has one format, which its own values must settle."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recurra.data.series.calendar import DAY, HOUR, MINUTE, SECOND, as_dates, as_ticks, month_of
from recurra.data.tables.cells import TEXT, cast, distinct, narrowed
from recurra.errors import InputError

NO_TIME = np.iinfo(np.int64).min  # NumPy's NaT

# Formats of a date whose parts are lower case and one space apart, with the order that each assumes.
_FORMATS = {
    **dict.fromkeys(["%Y %m %d", "%Y %m", "%Y %b %d", "%Y %b", "%Y%m%d", "%Y m %m", "%G w %V %u", "%m %Y"], ""),
    **dict.fromkeys(["%d %b %Y", "%b %d %Y", "%b %Y", "%d %b %y", "%b %d %y", "%b %y", "%y %b"], ""),
    "%d %m %Y": "dmy",
    "%m %d %Y": "mdy",
    "%d %m %y": "dmy",
    "%m %d %y": "mdy",
    "%y %m %d": "ymd",
}
_SPELLINGS = [
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"(\d)([a-z])", r"\1 \2"),
    (r"([a-z])(\d)", r"\1 \2"),
    (r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", ""),
    (r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]+", r"\1"),
    (r"[-/.,_' 年月日]+", " "),
    (r"^ | $", ""),
    (r"^(q \d) (\d{4})$", r"\2 \1"),
    *((rf"^(\d{{4}}) q {quarter + 1}$", rf"\1 {3 * quarter + 1}") for quarter in range(4)),
    (r"^(\d{4} w \d+)$", r"\1 1"),
]
_CLOCK = (
    r"(?P<hour>\d{1,2})(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?)? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt)?(?P<offset>[-+]\d\d(?::?\d\d)?)?(?:[a-z]{1,3}t)?"  # a name such as CEST is dropped
)
# A date comes first, and needs a character other than a space so that its last number is not taken for an hour.
_DATE_AND_CLOCK = rf"^(?P<date>.*?[-/.年]\S*?\w|\d{{8}}|.*\D\d{{4}}|.*日)(?:t|,? +|,? at |_){_CLOCK}$"


@dataclass
class Dates:
    wall: np.ndarray  # ticks; NO_TIME where the text is no date
    offsets: np.ndarray | None = None  # ticks ahead of UTC, where the text says
    order: str = ""  # of day, month and year, if the format leaves room for doubt


def read_dates(
    text: pd.Series, order: str | None = None, likely_order: str | None = None, *, intraday: bool = False
) -> Dates:
    """`order` is the user's; `likely_order` is used only if the values leave the order open.

    `intraday` says that another column holds times of day, so the dates are no months apart.
    """
    with suppress(pa.ArrowInvalid):
        return Dates(cast(pa.array(text), pa.timestamp("us")).view(np.int64))
    text = _plain(text)
    parts = _extract(text, _DATE_AND_CLOCK)
    has_clock = (parts["minute"] != "") | (parts["half"] != "") | parts["date"].str.fullmatch(r"\d+\D\d+\D\d+")
    parts = parts.where(has_clock, "")
    codes, written = distinct(parts["date"].where(has_clock, text))
    days, order = _read_days(
        written.rename(str(text.name)), order, likely_order, intraday or len(written) <= len(text) / 2
    )
    clock = _clock_ticks(parts)
    wall = np.where((days[codes] == NO_TIME) | (clock == NO_TIME), NO_TIME, days[codes] + clock)
    zoned = ((parts["zone"] != "") | (parts["offset"] != "")).to_numpy(bool)
    if not zoned.any():
        return Dates(wall, order=order)
    digits = parts["offset"].str.replace(":", "").str.pad(5, "right", "0")
    minutes = _numbers(digits.str[1:3]) * 60 + _numbers(digits.str[3:5])
    offsets = (np.where(digits.str.startswith("-"), -minutes, minutes) * MINUTE).astype(np.int64)
    return Dates(np.where(zoned & (np.abs(offsets) < DAY), wall, NO_TIME), offsets, order)


def read_clocks(text: pd.Series) -> np.ndarray:
    """Ticks from midnight, for times such as 18:00, 18.00.00, 1800, 6 pm or a bare hour."""
    text = _plain(text)
    if text.str.fullmatch(r"\d{3,4}").any():
        text = text.str.zfill(4).str.replace(r"^(\d\d)(\d\d)$", r"\1:\2", regex=True)
    parts = _extract(text, rf"^(?:0 days |18\d\d-\d\d-\d\d )?{_CLOCK}$")
    return np.where(parts["hour"] == "", NO_TIME, _clock_ticks(parts))


def _plain(text: pd.Series) -> pd.Series:
    return narrowed(text).str.lower()


def _extract(text: pd.Series, pattern: str) -> pd.DataFrame:
    """The pattern's named groups as columns, empty where they did not match. Far faster than `str.extract`."""
    groups = pa.table({"": pc.extract_regex(pa.array(text), pattern)}).flatten()
    frame = groups.to_pandas(types_mapper=lambda _: TEXT).fillna("").set_axis(text.index)
    return frame.rename(columns=lambda name: name.lstrip("."))


def _numbers(digits: pd.Series) -> np.ndarray:
    return pa.array("0" + digits.str.replace(",", ".")).cast(pa.float64()).to_numpy()


def _clock_ticks(parts: pd.DataFrame) -> np.ndarray:
    hours, minutes, seconds = (_numbers(parts[name]) for name in ("hour", "minute", "second"))
    hours = np.where(parts["half"] == "", hours, hours % 12 + 12 * (parts["half"] == "pm").to_numpy(bool))
    ticks = np.round(hours * HOUR + minutes * MINUTE + seconds * SECOND).astype(np.int64)
    return np.where((ticks <= DAY) & (minutes < 60) & (seconds < 61), ticks, NO_TIME)


def _read_days(
    written: pd.Series, order: str | None, likely_order: str | None, intraday: bool
) -> tuple[np.ndarray, str]:
    words = written
    for pattern, replacement in _SPELLINGS:
        words = words.str.replace(pattern, replacement, regex=True)
    formats = [form for form, assumed in _FORMATS.items() if not order or assumed in ("", order)]
    sample = words.iloc[:: len(words) // 12 + 1]
    readings = {form: _parsed(words, form) for form in formats if (_parsed(sample, form) != NO_TIME).any()}
    most = max((np.sum(days != NO_TIME) for days in readings.values()), default=0)
    rivals = {form: days for form, days in readings.items() if np.sum(days != NO_TIME) == most}
    if not rivals:
        return np.full(len(words), NO_TIME), ""
    fullness = {form: _fullness(days, intraday) for form, days in rivals.items()}
    rivals = {form: days for form, days in rivals.items() if fullness[form] > max(fullness.values()) / 1.5}
    likely_order = likely_order or ("dmy" if written.str.contains(r"^\d+\.\d+\.\d").any() else None)
    rivals = {form: days for form, days in rivals.items() if _FORMATS[form] == likely_order} or rivals
    (form, days), *others = rivals.items()
    for other, other_days in others:
        if (differs := days != other_days).any():
            place = int(differs.argmax())
            first, second = as_dates(np.array([days[place], other_days[place]])).strftime("%d %B %Y")
            raise InputError(
                f"In column {written.name!r}, {written[place]!r} could be {first} or {second}."
                f" Pass --date-order {_FORMATS[form]} or --date-order {_FORMATS[other]}."
            )
    return days, _FORMATS[form]


def _parsed(words: pd.Series, form: str) -> np.ndarray:
    words = words.where(words.str.len() == 8, "") if form == "%Y%m%d" else words
    dates = pd.DatetimeIndex(pd.to_datetime(words, format=form, errors="coerce"))
    if "%y" in form:  # strptime reads 49 as 2049
        dates = dates.where(~(dates.year > date.today().year + 10), dates - pd.DateOffset(years=100))
    return as_ticks(dates)


def _fullness(days: np.ndarray, intraday: bool) -> float:
    """The share of a regular grid, in days or in months, that the dates fill."""
    days = np.unique(days[days != NO_TIME])
    if len(days) < 2:
        return 1.0
    if intraday:
        return (len(days) - 1) * DAY / (days[-1] - days[0])
    months = month_of(days)
    gaps = np.diff(months) if np.diff(months).min() > 0 else np.diff(days)
    return len(gaps) * gaps.min() / gaps.sum()
