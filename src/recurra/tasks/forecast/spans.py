"""Stretches of a panel's rows, and the forecast origins inside them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from recurra.data.series import Panel


class Origins(NamedTuple):
    """Points to forecast from. Every field has shape (origins,)."""

    series: np.ndarray
    row: np.ndarray  # the last row seen, counted through the whole panel
    target: np.ndarray

    def take(self, index: np.ndarray | slice) -> "Origins":
        return Origins(self.series[index], self.row[index], self.target[index])

    def rows_ahead(self, horizon: int) -> np.ndarray:
        return self.row[:, None] + np.arange(1, horizon + 1)


class Forecasts(NamedTuple):
    origins: Origins
    point: np.ndarray  # (origins, horizon)
    quantiles: np.ndarray  # (origins, horizon, levels)

    def take(self, index: np.ndarray) -> "Forecasts":
        return Forecasts(self.origins.take(index), self.point[index], self.quantiles[index])


@dataclass(frozen=True)
class Span:
    """Rows `start[s]:stop[s]` of each series s, counted through the whole panel."""

    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def history(cls, panel: Panel) -> Self:
        return cls(panel.offsets[:-1], panel.offsets[:-1] + panel.lengths)

    @property
    def lengths(self) -> np.ndarray:
        return np.maximum(self.stop - self.start, 0)

    def rows(self, stride: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The series and row of every `stride`th row."""
        counts = -(-self.lengths // stride)
        series = np.repeat(np.arange(len(counts)), counts)
        return series, np.arange(len(series)) * stride + (self.start - (np.cumsum(counts) - counts) * stride)[series]

    def after(self, rows: int) -> "Span":
        return Span(np.minimum(self.start + rows, self.stop), self.stop)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """The sum of `values`, one for each row of the panel, in each series."""
        edges = np.column_stack([self.start, self.stop]).ravel()
        return np.where(self.lengths > 0, np.add.reduceat(values, edges, dtype=np.float64)[::2], 0)

    def origins(self, targets: int, reach: int, stride: int = 1) -> Origins:
        """Every `stride`th origin whose next `reach` rows lie in the span."""
        series, row = Span(self.start - 1, self.stop - reach).rows(stride)
        return Origins(series.repeat(targets), row.repeat(targets), np.tile(np.arange(targets), len(row)))

    def spread_origins(self, targets: int, reach: int, at_most: int) -> Origins:
        """As `origins`, thinned to about `at_most`, but to no fewer than one in each series."""
        stride = max(int(np.maximum(self.lengths - reach + 1, 0).sum()) * targets // at_most, 1)
        while stride > 1 and np.gcd(stride, 2 * 3 * 5 * 7 * 13) > 1:  # never in step with a day, week or year
            stride += 1
        # Series start at different offsets, so that together they sample every time.
        choices = np.clip(self.lengths - reach + 1, 1, stride)
        return Span(self.start + np.arange(len(choices)) * 17 % choices, self.stop).origins(targets, reach, stride)


@dataclass(frozen=True)
class Split:
    """Each series in time order: rows that train, rows that choose the model, rows that only report its error."""

    train: Span
    valid: Span
    test: Span

    @classmethod
    def by_time(cls, panel: Panel) -> Self:
        held = np.minimum(np.maximum(panel.horizon, panel.lengths // 10), panel.lengths // 5)
        return cls.at(panel, panel.lengths - 2 * held)

    @classmethod
    def at(cls, panel: Panel, train_lengths: np.ndarray) -> Self:
        """What follows the training rows is halved. A series with none gives its first half as history."""
        whole = Span.history(panel)
        train = Span(whole.start, whole.start + train_lengths)
        first = np.where(train_lengths > 0, train.stop, whole.start + (panel.lengths + 1) // 2)
        second = (first + whole.stop + 1) // 2
        return cls(train, Span(first, second), Span(second, whole.stop))

    @property
    def before_test(self) -> Span:
        return Span(self.train.start, self.valid.stop)

    @property
    def whole(self) -> Span:
        return Span(self.train.start, self.test.stop)


def last_seen(panel: Panel) -> np.ndarray:
    """For each row and target, the latest row of the same series with a value, or -1. Shape (rows, targets)."""
    rows = np.arange(len(panel.target))[:, None]
    latest = np.maximum.accumulate(np.where(np.isnan(panel.target), -1, rows))
    latest[latest < np.repeat(panel.offsets[:-1], np.diff(panel.offsets))[:, None]] = -1
    return latest


def mean_change(values: np.ndarray, span: Span, lag: int, power: int = 1) -> np.ndarray:
    """Each series' typical change over `lag` rows: mean absolute, or root mean square. NaN where there is none."""
    change = np.full(len(values), np.nan)
    change[lag:] = np.abs(values[lag:] - values[:-lag]) ** power
    known = ~np.isnan(change)
    inside = span.after(lag)
    return ratio(inside.sums(np.where(known, change, 0)), inside.sums(known)) ** (1 / power)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """`top / bottom`, and NaN where `bottom` is not positive."""
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, np.nan), where=bottom > 0)
