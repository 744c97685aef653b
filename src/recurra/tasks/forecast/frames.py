"""Forecasts as long tables."""

from typing import Any

import numpy as np
import pandas as pd

from recurra.data.series import Panel
from recurra.tasks.forecast.spans import Forecasts, Origins, Span


def actuals(panel: Panel, origins: Origins) -> np.ndarray:
    """What followed each origin; NaN past the end of its series. Shape (origins, horizon)."""
    return panel.target[origins.rows_ahead(panel.horizon), origins.target[:, None]]


def forecast_frame(panel: Panel, forecasts: Forecasts, levels: list[float], *, backtest: bool) -> pd.DataFrame:
    origins, horizon = forecasts.origins, panel.horizon
    columns = _keys(
        panel, origins.series.repeat(horizon), origins.rows_ahead(horizon).ravel(), origins.target.repeat(horizon)
    )
    columns["forecast"] = forecasts.point.ravel()
    columns |= {f"q{level}": forecasts.quantiles[..., index].ravel() for index, level in enumerate(levels)}
    if backtest:
        columns |= {"cutoff": panel.times(origins.row).repeat(horizon), "actual": actuals(panel, origins).ravel()}
    return pd.DataFrame(columns)


def history_frame(panel: Panel, most_series: int) -> pd.DataFrame:
    history = Span.history(panel)
    series, rows = Span(history.start[:most_series], history.stop[:most_series]).rows()
    targets = panel.target.shape[1]
    columns = _keys(panel, series.repeat(targets), rows.repeat(targets), np.tile(np.arange(targets), len(rows)))
    return pd.DataFrame(columns | {"actual": panel.target[rows].ravel()})


def _keys(panel: Panel, series: np.ndarray, rows: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
    named = {"series": panel.names.take(series)} if panel.layout.series else {}
    distinct, repeats = np.unique(rows, return_inverse=True)
    return named | {"time": panel.times(distinct).take(repeats), "target": pd.Index(panel.layout.targets).take(targets)}
