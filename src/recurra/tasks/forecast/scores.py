"""Errors of a backtest, beside those of the naive forecasts."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from recurra.tasks.forecast.frames import actuals
from recurra.tasks.forecast.naive import naive_forecast, naive_name
from recurra.tasks.forecast.observed import Observed
from recurra.tasks.forecast.spans import Forecasts, Span, mean_change, ratio

MODEL_NAME = "recurra"
_METRICS = ["mae", "rmse", "smape", "mase", "pinball", "coverage"]


@dataclass(frozen=True)
class Evaluation:
    """Each table has a row for each target and model, with its metrics and the number of values scored."""

    overall: pd.DataFrame
    by_step: pd.DataFrame
    by_series: pd.DataFrame
    start: str  # the first and last time forecast
    end: str
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """The same, as JSON can hold it."""
        return {
            name: json.loads(value.to_json(orient="records", double_precision=15))
            if isinstance(value, pd.DataFrame)
            else value
            for name, value in vars(self).items()
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        def table(records: list[dict[str, Any]]) -> pd.DataFrame:
            return pd.DataFrame(records).astype(dict.fromkeys(_METRICS, float) if records else {})

        tables: dict[str, Any] = {name: table(state[name]) for name in ("overall", "by_step", "by_series")}
        return cls(**state | tables)

    def gain(self, target: str, metric: str = "mae") -> tuple[float, str]:
        """The share of the better naive forecast's error that the model saves, and that forecast's name."""
        errors = self.overall[self.overall["target"] == target].set_index("model")[metric]
        naive = errors.drop(MODEL_NAME)
        if naive.min() > 0:
            return float(1 - errors[MODEL_NAME] / naive.min()), str(naive.idxmin())
        return (-np.inf if errors[MODEL_NAME] > 0 else 0.0), str(naive.idxmin())


def score(source: Observed, forecasts: Forecasts, span: Span) -> Evaluation | None:
    """Score forecasts of the rows in `span`; None if all those rows are missing."""
    panel, settings, origins = source.panel, source.settings, forecasts.origins
    actual = actuals(panel, origins)
    known = ~np.isnan(actual)
    if not known.any():
        return None
    # MASE divides by the mean change over the shortest season, in the rows before the span.
    before, season = (
        Span(panel.offsets[:-1], span.start),
        min([*settings.seasons, settings.naive_season]) if settings.seasons else 1,
    )
    units = np.column_stack([mean_change(column, before, season) for column in panel.target.T])
    unit = units[origins.series, origins.target, None]
    terms = {
        MODEL_NAME: _point_terms(forecasts.point, actual, unit) | _band_terms(forecasts, actual, settings.quantiles)
    }
    for season in sorted({1, settings.naive_season}):
        terms[naive_name(season)] = _point_terms(naive_forecast(source, origins, season), actual, unit)
    targets = np.array(panel.layout.targets, object)
    series = origins.series[:, None]

    def table(group: np.ndarray | int, groups: int, **labels: Any) -> pd.DataFrame:
        key = np.broadcast_to(group * len(targets) + origins.target[:, None], actual.shape)[known]
        size, frames = groups * len(targets), []
        for model, values in terms.items():
            columns = {name: pd.Index(label).repeat(len(targets)) for name, label in labels.items()}
            frame = pd.DataFrame(columns | {"target": np.tile(targets, groups), "model": model})
            for metric in _METRICS:
                term = values[metric][known] if metric in values else np.full(len(key), np.nan)
                frame[metric] = ratio(
                    np.bincount(key, np.nan_to_num(term), size), np.bincount(key, ~np.isnan(term), size)
                )
            frames.append(frame.assign(rmse=np.sqrt(frame["rmse"]), points=np.bincount(key, minlength=size)))
        joined = pd.concat(frames).sort_index(kind="stable")
        return joined[joined["points"] > 0].reset_index(drop=True)

    steps, rows = np.arange(settings.horizon), origins.rows_ahead(settings.horizon)[known]
    in_time = panel.steps()[rows]
    start, end = panel.times(rows[[in_time.argmin(), in_time.argmax()]]).astype(str)
    by_series = table(series, len(panel.names), series=panel.names)
    return Evaluation(table(0, 1), table(steps, len(steps), step=steps + 1), by_series, start, end)


def _point_terms(forecast: np.ndarray, actual: np.ndarray, unit: np.ndarray) -> dict[str, np.ndarray]:
    error = np.abs(forecast - actual)
    smape = np.nan_to_num(200 * ratio(error, np.abs(forecast) + np.abs(actual)))
    return {"mae": error, "rmse": error**2, "smape": smape, "mase": ratio(error, unit)}


def _band_terms(forecasts: Forecasts, actual: np.ndarray, levels: list[float]) -> dict[str, np.ndarray]:
    """The pinball loss over all quantiles, and the coverage between the outermost two."""
    excess, terms = actual[..., None] - forecasts.quantiles, {}
    if levels:
        terms["pinball"] = (excess * (np.array(levels) - (excess < 0))).mean(2)
    if len(levels) > 1:
        terms["coverage"] = ((excess[..., 0] >= 0) & (excess[..., -1] <= 0)).astype(float)
    return terms
