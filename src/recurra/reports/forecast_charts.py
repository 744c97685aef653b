"""Charts of forecasts and of their errors."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from recurra.reports import figures
from recurra.reports.blocks import Aside, Block, Chart, Charts
from recurra.reports.charts import BLUE, GREY, INK, ORANGE, chart, count_along
from recurra.tasks.forecast.scores import MODEL_NAME

CHARTED_LINES = 6
_MOST_POINTS = 5_000  # of history and backtests, in one chart


def outlook_charts(recent: pd.DataFrame, forecast: pd.DataFrame) -> list[Block]:
    """The first few series and targets, each after its last rows."""
    lines = list(figures.lines_of(forecast, CHARTED_LINES))
    horizon = len(figures.select(forecast, lines[0][1]))
    shown = min(max(6 * horizon, 100), _MOST_POINTS)
    drawn = [
        _forecast_chart(
            label, figures.select(recent, line).tail(shown), figures.select(forecast, line), wide=len(lines) <= 2
        )
        for label, line in lines
    ]
    return _arranged(drawn, len(forecast) // horizon)


def backtest_charts(backtest: pd.DataFrame | None, horizon: int, most_lines: int) -> list[Block]:
    """The last few forecasts that do not overlap, beside what happened."""
    if backtest is None or backtest.empty:
        return []
    lines, drawn = list(figures.lines_of(backtest, most_lines)), []
    for label, line in lines:
        own = figures.select(backtest, line)
        ends = own.groupby("cutoff")["time"].max()
        cutoffs: list[Any] = [ends.index[-1]]
        for cutoff, end in ends[::-1].items():
            if end <= cutoffs[-1]:
                cutoffs.append(cutoff)
        shown = own[own["cutoff"].isin(cutoffs[: backtest_runs(horizon)])]
        actual = own[own["time"] >= shown["time"].min()].drop_duplicates("time").sort_values("time")
        drawn.append(_forecast_chart(f"Past forecasts of {label}", actual, shown, wide=len(lines) <= 2))
    return _arranged(drawn, len(drawn))


def backtest_runs(horizon: int) -> int:
    return max(min(8, _MOST_POINTS // horizon), 150 // horizon, 1)


def error_by_step_chart(by_step: pd.DataFrame, wide: bool = False) -> Chart | None:
    """Of the first target that was scored."""
    target = by_step["target"].iloc[0]
    own = by_step[by_step["target"] == target]
    return _error_chart(f"Error of {target} by step", own, wide=wide) if own["step"].nunique() > 1 else None


def _arranged(drawn: list[Chart], count: int) -> list[Block]:
    more = Aside(f"The first {len(drawn)} of {count:,} forecasts are drawn.") if count > len(drawn) else None
    return [*(drawn if len(drawn) <= 2 else [Charts(drawn)]), more]


@chart
def _forecast_chart(axes: Axes, actual: pd.DataFrame, forecast: pd.DataFrame) -> None:
    """`forecast` may hold several runs, one for each `cutoff`."""
    values = actual["actual"]
    alone = (values.shift(1).isna() & values.shift(-1).isna()).tolist()  # a line would not show these
    axes.plot(_axis(actual["time"]), values, color=INK, linewidth=1, marker=".", markevery=alone, label="actual")
    quantiles = figures.quantile_columns(forecast)
    runs = [run for _, run in forecast.groupby("cutoff")] if "cutoff" in forecast else [forecast]
    if all(len(run) == 1 for run in runs):  # one-step forecasts read better as one line
        runs = [forecast]
    for place, run in enumerate(runs):
        times, hidden = _axis(run["time"]), "_" if place else ""
        axes.plot(times, run["forecast"], color=BLUE, marker="o" if len(run) == 1 else "", label=f"{hidden}forecast")
        if len(quantiles) >= 2:
            low, high = quantiles[0], quantiles[-1]
            label = f"{hidden}{100 * float(low[1:]):g}–{100 * float(high[1:]):g}% band"
            axes.fill_between(
                times, run[low], run[high], color=BLUE, alpha=0.2, linewidth=5 * (len(run) == 1), label=label
            )
    _time_along(axes, pd.concat([actual["time"], forecast["time"]]) if len(actual) else forecast["time"])


@chart
def error_in_time_chart(axes: Axes, errors: pd.DataFrame) -> None:
    """`errors` has a `time` and an `mae` in each row."""
    axes.plot(_axis(errors["time"]), errors["mae"], color=BLUE, marker="." if len(errors) <= 30 else "")
    axes.set(ylabel="MAE", ylim=(0, 1.1 * errors["mae"].max() or 1))
    _time_along(axes, errors["time"])


@chart
def _error_chart(axes: Axes, by_step: pd.DataFrame) -> None:
    others = iter((GREY, ORANGE))
    for model, rows in by_step.groupby("model", sort=False):
        ours = model == MODEL_NAME
        axes.plot(rows["step"], rows["mae"], color=BLUE if ours else next(others), label=str(model), zorder=2 + ours)
    axes.set(ylabel="MAE", ylim=(0, None))
    count_along(axes, "steps ahead")


def _time_along(axes: Axes, times: pd.Series) -> None:
    """The label gives the whole period. Matplotlib's own names the last tick's month, even for the days before it."""
    label = " to ".join(figures.moments([times.min(), times.max()]))
    if pd.api.types.is_integer_dtype(times):
        count_along(axes, "")
        axes.xaxis.set_major_formatter("{x:.0f}")  # these may be years
        return
    in_days = 2 <= (times.max() - times.min()).days < 100  # round days would put the 31st against the 1st
    locator = AutoDateLocator(minticks=3, maxticks=7, interval_multiples=not in_days)
    formats, at_zero = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"], ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, None, formats, None, at_zero, show_offset=False))
    axes.set_xlabel(label, color=GREY)


def _axis(times: pd.Series) -> np.ndarray:
    """Local times, since Matplotlib would show zoned ones in UTC."""
    return (times.dt.tz_localize(None) if isinstance(times.dtype, pd.DatetimeTZDtype) else times).to_numpy()
