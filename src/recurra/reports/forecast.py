"""The HTML report of a forecast."""

from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from recurra import __version__
from recurra.files import PathLike, atomic_write
from recurra.reports import charts, figures

_CHARTED_LINES = 6
_LISTED_ROWS = 500
_HELD_OUT_RUNS = 8


def forecast_report(model: Any, path: PathLike, *, forecast: pd.DataFrame | None = None, source: str = "") -> None:
    """Write one HTML file, which needs no network, about a fitted Forecaster and what follows its training table.

    Pass `forecast`, the result of `model.predict(future=...)`, if the model needs known-future rows.
    """
    forecast = model.predict() if forecast is None else forecast
    lines = list(figures.lines_of(forecast, _CHARTED_LINES))
    size = charts.WIDE if len(lines) <= 2 else charts.HALF
    holdout, recent = model.holdout_, model.recent_
    horizon = len(figures.select(forecast, lines[0][1]))
    pages = Environment(loader=PackageLoader("recurra.reports", "."), autoescape=True, undefined=StrictUndefined)
    page = pages.get_template("forecast.html").render(
        title=figures.title(forecast),
        source=source,
        verdict=model.verdict_,
        forecasts=[
            (
                label,
                charts.forecast_chart(
                    size, figures.select(recent, line).tail(max(6 * horizon, 100)), figures.select(forecast, line)
                ),
            )
            for label, line in lines
        ],
        line_count=len(forecast) // horizon,
        scores=holdout and figures.score_table(holdout.overall),
        period=holdout and figures.scored_period(holdout),
        held_out=_held_out_chart(model.holdout_forecasts_, horizon),
        by_step=holdout
        and horizon > 1
        and charts.error_by_step_chart(charts.HALF, figures.select(holdout.by_step, {"target": lines[0][1]["target"]})),
        first_target=lines[0][1]["target"],
        learning=model.history_.checks and charts.learning_chart(charts.HALF, model.history_),
        training=figures.training_sentence(model.history_),
        notes=model.notes_,
        values=figures.forecast_table(forecast.head(_LISTED_ROWS)),
        value_count=len(forecast),
        model=repr(model),
        version=__version__,
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def _held_out_chart(backtest: pd.DataFrame | None, horizon: int) -> tuple[str, str] | None:
    """The last few forecasts of the first series that do not overlap, beside what happened."""
    if backtest is None or backtest.empty:
        return None
    label, line = next(figures.lines_of(backtest, 1))
    backtest = figures.select(backtest, line)
    ends = backtest.groupby("cutoff")["time"].max()
    cutoffs: list[Any] = [ends.index[-1]]
    for cutoff, end in ends[::-1].items():
        if end <= cutoffs[-1]:
            cutoffs.append(cutoff)
    shown = backtest[backtest["cutoff"].isin(cutoffs[: max(_HELD_OUT_RUNS, 150 // horizon)])]
    actual = backtest[backtest["time"] >= shown["time"].min()].drop_duplicates("time").sort_values("time")
    return label, charts.forecast_chart(charts.WIDE, actual, shown)
