"""Time zones, and the hours that repeat or vanish when the clocks change."""

import re
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo

import numpy as np
import pandas as pd

from recurra.data.series.calendar import HOUR, YEAR, as_dates, as_ticks, refuse_far_years
from recurra.errors import InputError

# pandas would open "dateutil//any/path".
_ZONE_NAME = re.compile(r"[\w+-]+(/[\w+-]+)*|(UTC)?[-+]\d\d:\d\d(:\d\d)?", re.ASCII)
# One zone for each pattern of offsets and changes in wide use.
_ZONES_THAT_CHANGE = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "Europe/Moscow", "Atlantic/Azores"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage"),
    *("America/Halifax", "America/St_Johns", "America/Mexico_City", "America/Santiago", "America/Sao_Paulo"),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "Asia/Jerusalem", "Asia/Tehran", "Africa/Cairo"),
)


def checked_zone(name: str) -> str:
    if _ZONE_NAME.fullmatch(name):
        with suppress(KeyError, ValueError, OSError):
            if pd.Timestamp(0, tz=name).tz is not None:
                return name
    raise InputError(f"There is no time zone {name!r:.60}. Zones are named like Europe/Berlin or UTC.")


def zone_name(zone: tzinfo, utc: np.ndarray, wall: np.ndarray) -> str:
    """A name for a frame's zone that a model file can hold."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or zone_of_offsets(utc, wall)


def zone_of_offsets(utc: np.ndarray, wall: np.ndarray) -> str:
    """A zone whose clocks agree with every time in the table."""
    offsets = wall - utc
    if (offsets == offsets[0]).all():
        return str(timezone(timedelta(microseconds=int(offsets[0]))))
    for zone in _ZONES_THAT_CHANGE:
        if np.array_equal(wall_clock(utc, zone), wall):
            return zone
    raise InputError("The times have several offsets from UTC. Name the zone to forecast in with --timezone.")


def wall_clock(utc: np.ndarray, zone: str) -> np.ndarray:
    refuse_far_years(utc)
    return as_ticks(as_dates(utc).tz_localize("UTC").tz_convert(zone).tz_localize(None))


def both_readings(wall: np.ndarray, zone: str) -> tuple[np.ndarray, np.ndarray]:
    """The earlier and the later UTC time of each reading of the clock. They differ only in an hour that repeats."""
    refuse_far_years(wall)
    first, second = (
        as_ticks(
            as_dates(wall).tz_localize(zone, ambiguous=np.full(len(wall), summer), nonexistent=pd.Timedelta(HOUR, "us"))
        )
        for summer in (True, False)
    )
    return np.minimum(first, second), np.maximum(first, second)


def clocks_go_back_at(wall: np.ndarray) -> np.ndarray:
    """Which of these readings occur twice, in the zone that explains most of them."""
    wall = wall.clip(-200 * YEAR, 200 * YEAR)  # the table has no zone, so it may have any year
    return max((np.not_equal(*both_readings(wall, zone)) for zone in _ZONES_THAT_CHANGE), key=np.sum)
