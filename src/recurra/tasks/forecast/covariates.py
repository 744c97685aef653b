"""Covariates as numbers near zero: the table's own columns, and the calendar."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from recurra.data.series import Panel
from recurra.tasks.forecast.spans import Span
from recurra.tasks.forecast.targets import to_log_scale

_LARGEST = 8.0  # standard deviations; a wild value must not swamp the rest
_DAY, _YEAR = 86_400, 31_557_600

Wave = tuple[str, int]  # a cycle of the calendar, and how often the wave repeats in it


@dataclass(frozen=True)
class Scaler:
    """Standardises one numeric column."""

    centre: float = 0.0
    spread: float = 1.0
    change: float = 1.0  # typical change from one row to the next, once standardised
    log_unit: float | None = None

    @classmethod
    def fit(cls, values: np.ndarray, *, across_series: bool) -> Self:
        known = values[~np.isnan(values)].astype(np.float64)
        if not len(known) or np.ptp(known) == 0:
            return cls(centre=float(known[0]) if len(known) else 0.0)
        # Prices and sizes differ from one series to the next by a factor, and act through their ratios.
        log_unit = float(known.min()) / 10 if across_series and known.max() > 5 * known.min() > 0 else None
        known = to_log_scale(known, log_unit) if log_unit else known
        return cls(float(known.mean()), float(known.std()), float(np.diff(known).std() / known.std()) or 1.0, log_unit)

    def __call__(self, values: Any, xp: Any = np) -> Any:
        values = to_log_scale(values, self.log_unit, xp) if self.log_unit else values
        return ((values - self.centre) / self.spread).clip(-_LARGEST, _LARGEST)


def standardise(columns: np.ndarray, scalers: list[Scaler]) -> np.ndarray:
    scaled = np.empty(columns.shape, np.float32)
    for index, scaler in enumerate(scalers):
        scaled[:, index] = scaler(columns[:, index])
    return scaled


def choose_waves(panel: Panel, train: Span, *, textbook: bool) -> list[Wave]:
    """The calendar's cycles that the steps resolve and that the training rows repeat. The year comes last."""
    step = panel.layout.calendar.seconds
    if step is None:
        return []
    covered = int(train.lengths.max()) * step
    cycles = [
        ("day", 1 if textbook else 2, step < _DAY and covered >= 2 * _DAY),
        ("week", 3, not textbook and step < 7 * _DAY and covered >= 21 * _DAY),
        ("month", 2, not textbook and _DAY <= step <= 7 * _DAY and covered >= _YEAR),
        ("year", 1 if textbook or step < _DAY else 2, step < _YEAR / 2 and covered >= 1.5 * _YEAR),
    ]
    return [(cycle, repeats) for cycle, count, used in cycles if used for repeats in range(count, 0, -1)]


def calendar_features(panel: Panel, steps: np.ndarray, waves: list[Wave]) -> np.ndarray:
    """The sine and cosine of each wave, in local time. Shape (steps, 2 * waves)."""
    features = np.empty((len(steps), len(waves), 2), np.float32)
    if waves:
        times = pd.DatetimeIndex(panel.layout.calendar.times(steps))
        phases = {
            "day": (times.hour * 3600 + times.minute * 60 + times.second) / _DAY,
            "week": times.day_of_week / 7,
            "month": (times.day - 1) / times.days_in_month,
            "year": (times.day_of_year - 1) / 365.25,
        }
        for index, (cycle, repeats) in enumerate(waves):
            angle = 2 * np.pi * repeats * np.asarray(phases[cycle])
            features[:, index] = np.column_stack([np.sin(angle), np.cos(angle)])
    return features.reshape(len(steps), 2 * len(waves))
