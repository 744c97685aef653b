"""A forecaster's results as small tables of text, for the terminal and the HTML report alike."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from recurra.phrases import counted, listing
from recurra.reports.blocks import TextTable
from recurra.reports.wording import number
from recurra.tasks.forecast.scores import MODEL_NAME

_METRICS = {"mae": "MAE", "rmse": "RMSE", "smape": "sMAPE", "mase": "MASE", "pinball": "pinball", "coverage": "in band"}


def moments(times: Any) -> list[str]:
    """Times as text, without seconds or a time of day that none of them needs."""
    text = pd.Index(times).astype(str)
    return list(text.str[:-3] if text.str.fullmatch(r".* \d\d:\d\d:00").all() else text)


def title(forecast: pd.DataFrame) -> str:
    count = forecast["series"].nunique() if "series" in forecast else 1
    targets = forecast["target"].unique()
    steps = counted(len(forecast) // (count * len(targets)), "step")
    return f"{listing(targets, 4)}, {steps} ahead" + (f", for {count:,} series" if count > 1 else "")


def lines_of(frame: pd.DataFrame, limit: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """The first few pairs of series and target in a long frame: a label for each, and the values that select it."""
    keys = [key for key in ("series", "target") if key in frame]
    for selection in frame[keys].drop_duplicates().head(limit).to_dict("records"):
        yield ": ".join(map(str, selection.values())), {str(key): value for key, value in selection.items()}


def select(frame: pd.DataFrame, selection: dict[str, Any]) -> pd.DataFrame:
    return frame[np.logical_and.reduce([frame[key] == value for key, value in selection.items() if key in frame])]


def quantile_columns(forecast: pd.DataFrame) -> list[str]:
    return sorted((name for name in forecast.columns if name.startswith("q")), key=lambda name: float(name[1:]))


def forecast_table(forecast: pd.DataFrame) -> TextTable:
    keys = [key for key in ("series", "target") if key in forecast and forecast[key].nunique() > 1]
    values = ["forecast", *quantile_columns(forecast)]
    columns = [
        *(forecast[key].astype(str) for key in keys),
        moments(forecast["time"]),
        *_aligned(forecast[values].to_numpy()).T,
    ]
    return TextTable([*keys, "time", *values], [list(row) for row in zip(*columns, strict=True)], len(keys) + 1)


def score_table(scores: pd.DataFrame) -> TextTable:
    keys = ["target", "model"] if scores["target"].nunique() > 1 else ["model"]
    metrics = [
        name for name in scores.columns if name not in ("target", "model", "points") and scores[name].notna().any()
    ]

    def cell(metric: str, value: float) -> str:
        return f"{value:.0%}" if metric == "coverage" and math.isfinite(value) else number(value)

    rows = [
        [*(str(row[key]) for key in keys), *(cell(name, row[name]) for name in metrics)]
        for row in scores.to_dict("records")
    ]
    ours = np.flatnonzero(scores["model"] == MODEL_NAME).tolist()
    return TextTable([*keys, *(_METRICS.get(name, name) for name in metrics)], rows, len(keys), ours)


def scored_period(evaluation: Any) -> str:
    start, end = moments([evaluation.start, evaluation.end])
    return f"{start} to {end}"


def _aligned(values: np.ndarray) -> np.ndarray:
    """Numbers with the same decimals throughout, enough for five digits of the largest."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    decimals = int(np.clip(4 - math.floor(math.log10(largest)), 0, 12)) if largest else 0
    return np.vectorize(lambda value: f"{value:,.{min(decimals, 3) if largest >= 1 else decimals}f}")(values)
