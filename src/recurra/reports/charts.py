"""Charts as inline SVG. They hold none of the user's text, which the page around them escapes."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recurra.reports.figures import MODEL, quantile_columns
from recurra.training import History

WIDE, HALF = (10.0, 3.0), (5.0, 2.7)  # inches
_BLUE, _INK, _OTHERS = "#1f63c6", "#30343b", ("#8a909a", "#d9822b", "#3d9970")
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b9bec7",
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.formatter.useoffset": False,
    "axes.xmargin": 0.01,
    "grid.color": "#e9ebef",
    "lines.linewidth": 1.4,
    "date.converter": "concise",
}


def _chart(draw: Callable[..., None]) -> Callable[..., Markup]:
    """Turn a function that draws on axes into one that takes a size and returns SVG."""

    @wraps(draw)
    def chart(size: tuple[float, float], *data: Any) -> Markup:
        with mpl.rc_context(_STYLE):
            figure = Figure(size)
            width, height = size
            axes = figure.add_axes((0.7 / width, 0.45 / height, 1 - 0.85 / width, 1 - 0.8 / height))
            draw(axes, *data)
            axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderaxespad=0.1)
            svg = io.StringIO()
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])

    return chart


@_chart
def forecast_chart(axes: Axes, actual: pd.DataFrame, forecast: pd.DataFrame) -> None:
    """`forecast` may hold several runs, one for each `cutoff`."""
    values = actual["actual"]
    alone = (values.shift(1).isna() & values.shift(-1).isna()).tolist()  # a line would not show these
    axes.plot(_axis(actual["time"]), values, color=_INK, linewidth=1, marker=".", markevery=alone, label="actual")
    quantiles = quantile_columns(forecast)
    runs = [run for _, run in forecast.groupby("cutoff")] if "cutoff" in forecast else [forecast]
    if len(runs[0]) == 1:  # one-step forecasts read better as one line
        runs = [forecast]
    for place, run in enumerate(runs):
        times, hidden = _axis(run["time"]), "_" if place else ""
        axes.plot(times, run["forecast"], color=_BLUE, marker="o" if len(run) == 1 else "", label=f"{hidden}forecast")
        if len(quantiles) >= 2:
            low, high = quantiles[0], quantiles[-1]
            label = f"{hidden}{100 * float(low[1:]):g}–{100 * float(high[1:]):g}% band"
            axes.fill_between(
                times, run[low], run[high], color=_BLUE, alpha=0.2, linewidth=5 * (len(run) == 1), label=label
            )


@_chart
def error_by_step_chart(axes: Axes, by_step: pd.DataFrame) -> None:
    others = iter(_OTHERS)
    for model, rows in by_step.groupby("model", sort=False):
        colour = _BLUE if model == MODEL else next(others)
        axes.plot(rows["step"], rows["mae"], color=colour, label=str(model), zorder=3 if model == MODEL else 2)
    axes.set(xlabel="steps ahead", ylabel="MAE", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


@_chart
def learning_chart(axes: Axes, history: History) -> None:
    scored = [check for check in history.checks if check.valid_loss is not None]
    checks = pd.DataFrame(scored or history.checks)  # a last pass over the held-out rows is no part of the curve
    axes.plot(checks["step"], checks["train_loss"], color=_OTHERS[0], marker=".", label="training loss")
    if scored:
        axes.plot(checks["step"], checks["valid_loss"], color=_BLUE, marker=".", label=f"validation {history.metric}")
        best = checks.nsmallest(1, "valid_loss")
        axes.plot(best["step"], best["valid_loss"], "o", color=_BLUE, fillstyle="none", markersize=9, label="best")
    axes.margins(0.04, 0.08)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel="training steps")


def _axis(times: pd.Series) -> np.ndarray:
    """Local times, since Matplotlib would show zoned ones in UTC."""
    return (times.dt.tz_localize(None) if isinstance(times.dtype, pd.DatetimeTZDtype) else times).to_numpy()
