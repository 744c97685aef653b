"""The forecasts to beat."""

import numpy as np

from recurra.tasks.forecast.spans import Origins
from recurra.tasks.forecast.windows import Source

_SEASONS_BACK = 4


def naive_name(season: int) -> str:
    return "last value" if season == 1 else "seasonal naive"


def naive_forecast(source: Source, origins: Origins, season: int) -> np.ndarray:
    """The latest value in the same phase of `season`, or else the last value. Shape (origins, horizon)."""
    panel, settings = source.panel, source.settings
    seen = source.last_seen[origins.row, origins.target]
    centres = np.array([target.decode(np.array(target.centre)) for target in settings.targets])
    last = np.where(seen < 0, centres[origins.target], panel.target[seen, origins.target])
    forecast = np.repeat(last[:, None], settings.horizon, axis=1)
    if season > 1:
        first = np.maximum(panel.offsets[origins.series], origins.row + 1 - max(settings.lookback, season))
        for back in range(_SEASONS_BACK, 0, -1):
            rows = origins.row[:, None] + 1 - back * season + np.arange(settings.horizon) % season
            values = panel.target[rows.clip(0), origins.target[:, None]]
            np.copyto(forecast, values, where=(rows >= first[:, None]) & ~np.isnan(values))
    return forecast
