"""The forecasts to beat."""

from collections.abc import Sequence

import numpy as np

from recurra.tasks.forecast.observed import Observed
from recurra.tasks.forecast.spans import Origins

_SEASONS_BACK = 4


def naive_name(season: int) -> str:
    return "last value" if season == 1 else "seasonal naive"


def last_value(source: Observed, origins: Origins) -> np.ndarray:
    """The target's centre where there is none. Shape (origins,)."""
    seen = source.last_seen[origins.row, origins.target]
    centres = np.array([target.decode(np.array(target.centre)) for target in source.settings.targets])
    return np.where(seen < 0, centres[origins.target], source.panel.target[seen, origins.target])


def chosen_naive(source: Observed, origins: Origins, seasons: Sequence[int | None]) -> np.ndarray:
    """Each target's naive forecast by its own season; zeros for a target with none. Shape (origins, horizon)."""
    forecast = np.zeros((len(origins.row), source.settings.horizon))
    for season in set(filter(None, seasons)):
        own = np.array([each == season for each in seasons])[origins.target]
        forecast[own] = naive_forecast(source, origins.take(own), season)
    return forecast


def naive_forecast(source: Observed, origins: Origins, season: int) -> np.ndarray:
    """The latest value in the same phase of `season`, or else the last value. Shape (origins, horizon)."""
    panel, settings = source.panel, source.settings
    forecast = np.repeat(last_value(source, origins)[:, None], settings.horizon, axis=1)
    if season > 1:
        first = np.maximum(panel.offsets[origins.series], origins.row + 1 - max(settings.lookback, season))
        for back in range(_SEASONS_BACK, 0, -1):
            rows = origins.row[:, None] + 1 - back * season + np.arange(settings.horizon) % season
            values = panel.target[rows.clip(0), origins.target[:, None]]
            np.copyto(forecast, values, where=(rows >= first[:, None]) & ~np.isnan(values))
    return forecast
