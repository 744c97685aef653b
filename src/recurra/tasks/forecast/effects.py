"""The direct effect of known-future covariates on a target, by regression of changes on changes.

It is taken out of the history and put back on the horizon, so last week's promotion is not repeated as a season.
"""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Self

import numpy as np

from recurra.tasks.forecast.spans import Span

_BENDS = np.array([-0.75, 0.0, 0.75], np.float32)  # in standard deviations: cold and heat may both raise demand
_MOST_CATEGORIES = 64
_SAMPLE_CELLS = 10_000_000
_RIDGE, _BEND_RIDGE = 1.0, 10.0
_FIRMNESS = 10.0  # an earlier effect is a far better guess than none


@dataclass(frozen=True)
class Effect:
    numbers: list[list[float]]  # for each column, its slope and the change of slope at each bend
    categories: list[list[float]]  # for each column, the effect of each code

    @classmethod
    def fit(
        cls,
        target: np.ndarray,
        numbers: np.ndarray,
        codes: np.ndarray,
        *,
        span: Span,
        lag: int,
        units: np.ndarray,
        start: "Effect | None" = None,
    ) -> Self:
        """`target` is (rows,), the covariates are (rows, columns), and `units` (series,) divides the target.

        The weights are drawn towards those of `start`, or else towards zero.
        """
        sizes = [int(column.max()) + 1 for column in codes.T]
        sizes = [size if size <= _MOST_CATEGORIES else 0 for size in sizes]
        width = numbers.shape[1] * (1 + len(_BENDS))
        penalty = np.r_[np.tile([_RIDGE] + [_BEND_RIDGE] * len(_BENDS), numbers.shape[1]), np.full(sum(sizes), _RIDGE)]
        series, rows = span.after(lag).rows()
        sample = np.random.default_rng(0).choice(len(rows), min(len(rows), _SAMPLE_CELLS // (len(penalty) + 50)), False)
        series, rows = series[sample], rows[sample]
        change = (target[rows] - target[rows - lag]) / units[series]
        rows, change = rows[~np.isnan(change)], change[~np.isnan(change)]

        if start:
            change -= start(numbers[rows], codes[rows]) - start(numbers[rows - lag], codes[rows - lag])
            penalty *= _FIRMNESS

        def design(at: np.ndarray) -> np.ndarray:
            one_hot = [codes[at, column, None] == np.arange(size) for column, size in enumerate(sizes)]
            return np.hstack([*(_bent(column) for column in numbers[at].T), *one_hot], dtype=np.float64)

        x = design(rows) - design(rows - lag)
        weights = np.linalg.solve(x.T @ x + np.diag(penalty), x.T @ change)
        by_category = np.split(weights[width:], np.cumsum(sizes, dtype=int))[:-1]
        slopes, tables = (
            weights[:width].reshape(-1, 1 + len(_BENDS)).tolist(),
            [table.tolist() for table in by_category],
        )
        return cls(_added(slopes, start.numbers), _added(tables, start.categories)) if start else cls(slopes, tables)

    def __call__(self, numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
        total = np.zeros(len(numbers), np.float32)
        for column, weights in zip(numbers.T, self.numbers, strict=True):
            total += _bent(column) @ np.array(weights, np.float32)
        for column, table in zip(codes.T, self.categories, strict=True):
            total += np.array([*table, 0], np.float32)[np.minimum(column, len(table))]
        return total


def _added(first: list[list[float]], second: list[list[float]]) -> list[list[float]]:
    return [[a + b for a, b in zip_longest(*pair, fillvalue=0.0)] for pair in zip(first, second, strict=True)]


def _bent(column: np.ndarray) -> np.ndarray:
    column = np.nan_to_num(column)[:, None]
    return np.hstack([column, np.abs(column - _BENDS) / 2])
