"""Everything about a model that is read off the table before training: its scales, seasons and sizes."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from recurra import limits
from recurra.data.series import Panel
from recurra.errors import InputError
from recurra.options import as_tuple
from recurra.tasks.forecast.covariates import Scaler, Wave, choose_waves
from recurra.tasks.forecast.options import ForecastOptions
from recurra.tasks.forecast.seasons import best_naive_season, find_seasons, variograms
from recurra.tasks.forecast.spans import Span, Split
from recurra.tasks.forecast.targets import Target, choose_target

MOST_LINKED_TARGETS = 8  # up to here, each target is a past covariate of the others
_LONGEST_PATCH = 48


@dataclass(frozen=True)
class Settings:
    recipe: str
    horizon: int
    quantiles: list[float]
    seasons: list[int]
    base_season: int  # the naive forecast that the model corrects repeats this season; 1 is the last value
    naive_season: int  # of the seasonal naive forecast in reports; 1 where there is none
    lookback: int
    patch: int  # rows in one recurrent step
    steps: int  # recurrent steps before the first forecast
    origins: int  # forecasts in one training window, a patch apart
    hidden_size: int
    num_layers: int
    dropout: float
    several_series: bool
    targets: list[Target]
    past: list[Scaler]  # the past covariates, then the targets if they are linked
    future: list[Scaler]
    static: list[Scaler]
    waves: list[Wave]

    def __post_init__(self) -> None:
        if self.recipe != "textbook" and self.seasons:
            reach = math.sqrt(self.lookback * self.steps * self.patch)  # the cell may read only the end of a look-back
            limits.refuse_over(reach / min(self.seasons), limits.LOOKBACK_SEASONS, "The lookback spans {} seasons")

    @property
    def lag(self) -> int:
        """Changes over this many rows measure how hard a series is to forecast."""
        return _lag(self.base_season, self.horizon, self.lookback)

    @property
    def coverages(self) -> list[float]:
        """The central bands whose edges are the quantiles, narrowest first."""
        return sorted({round(abs(2 * level - 1), 12) for level in self.quantiles} - {0})

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {name: [Scaler(**s) for s in state[name]] for name in ("past", "future", "static")}
        parts["targets"] = [Target(**target) for target in state["targets"]]
        parts["waves"] = [tuple(wave) for wave in state["waves"]]
        return cls(**(state | parts))


def choose_settings(panel: Panel, split: Split, options: ForecastOptions) -> Settings:
    horizon, textbook, train = options.horizon, options.recipe == "textbook", split.train
    targets = [
        choose_target(*column, train, options) for column in zip(panel.layout.targets, panel.target.T, strict=True)
    ]
    encoded = [target.encode(column) for target, column in zip(targets, panel.target.T, strict=True)]
    seasons = _seasons(panel, encoded, split.before_test, options)
    shortest = seasons[0] if seasons else 1

    def best_of(candidates: list[int]) -> int:
        votes = [best_naive_season(column, split.before_test, candidates, horizon) for column in encoded[:32]]
        return max(candidates, key=votes.count)

    usual = [season for season in panel.layout.calendar.seasons[:1] if 2 * season <= panel.lengths.max()]
    # Too many training windows would lack a base that lies a long season back.
    base_season = best_of([1, shortest, *(season for season in seasons[1:] if 6 * season <= train.lengths.mean())])
    lookback = options.lookback or (max(3 * shortest, horizon, 24) if textbook else _lookback(panel, seasons, horizon))
    patch = 1 if textbook else min(horizon, max(shortest, 4, horizon // 4), _LONGEST_PATCH, max(lookback // 2, 1))
    steps = lookback // patch
    if not textbook and not options.lookback:
        steps = min(steps, int(np.clip(-(-max(2 * horizon, 2 * shortest, 24) // patch), 7, 24)))
    rows = int(train.lengths.sum()) * len(targets)
    small = rows < 100_000
    width = 96 if rows >= 200_000 else 32 if small and rows < 10_000 * horizon else 64
    lag = _lag(base_season, horizon, lookback)
    several, train_rows = len(panel.lengths) > 1, train.rows()[1]

    def scalers(columns: Any, at: np.ndarray | slice) -> list[Scaler]:
        return [Scaler.fit(column[at], across_series=several) for column in columns]

    linked = encoded if 1 < len(targets) <= MOST_LINKED_TARGETS else []
    return Settings(
        recipe=options.recipe,
        horizon=horizon,
        quantiles=sorted({float(level) for level in as_tuple(options.quantiles)}),
        seasons=seasons,
        base_season=base_season,
        naive_season=best_of(seasons or usual or [1]),
        lookback=lookback,
        patch=patch,
        steps=steps,
        origins=1 if textbook else int(np.clip(min(192, np.median(train.lengths) // 4) // patch, 1, 64)),
        hidden_size=options.hidden_size or (128 if textbook else width),
        num_layers=options.num_layers or (2 if textbook else 1),
        dropout=(0.2 if textbook or small else 0.1) if options.dropout is None else options.dropout,
        several_series=several,
        targets=[target.measured(column, train, lag) for target, column in zip(targets, encoded, strict=True)],
        past=scalers([*panel.past.numbers.T, *linked], train_rows),
        future=scalers(panel.future.numbers.T, train_rows),
        static=scalers(panel.static.numbers.T, slice(None)),
        waves=choose_waves(panel, train, textbook=textbook) if options.calendar else [],
    )


def _seasons(panel: Panel, encoded: list[np.ndarray], span: Span, options: ForecastOptions) -> list[int]:
    reach = options.lookback if options.lookback and options.recipe != "textbook" else int(panel.lengths.max())
    if options.seasons is None:
        variogram = np.vstack([variograms(column, span) for column in encoded[:32]])
        return [season for season in find_seasons(variogram, panel.layout.calendar.seasons) if season <= reach]
    seasons = sorted({int(season) for season in as_tuple(options.seasons)} - {1})
    if seasons and seasons[-1] > reach:
        raise InputError(f"A season of {seasons[-1]:,} steps is longer than the {reach:,} rows that a forecast reads.")
    return seasons


def _lookback(panel: Panel, seasons: list[int], horizon: int) -> int:
    repeats = (
        [14 * seasons[0] if seasons[0] <= 48 else 0, (4 if seasons[-1] <= 200 else 3) * seasons[-1]] if seasons else []
    )
    return int(min(max(96, 6 * horizon, *repeats), panel.lengths.max()))


def _lag(base_season: int, horizon: int, lookback: int) -> int:
    return base_season if 1 < base_season < lookback else max(min((horizon + 1) // 2, lookback // 4), 1)
