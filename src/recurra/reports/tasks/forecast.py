"""A forecaster's part of the page: backtests, and its error beside the naive forecasts."""

from typing import Any

import numpy as np
import pandas as pd

from recurra.errors import InputError
from recurra.phrases import counted, listing
from recurra.reports import figures
from recurra.reports.blocks import Aside, Block, Callout, Chart, Charts, Folded, Section, TextTable
from recurra.reports.forecast import LAST_PASS, held_out_section, score_blocks
from recurra.reports.forecast_charts import (
    CHARTED_LINES,
    backtest_charts,
    backtest_runs,
    error_by_step_chart,
    error_in_time_chart,
    outlook_charts,
)
from recurra.reports.page import cut
from recurra.reports.sections.architecture import Part
from recurra.reports.tasks.view import FLOW_SEQUENCES, MOST_STEPS, Given, Probe, View
from recurra.reports.wording import number
from recurra.tasks.forecast.forecaster import Forecaster
from recurra.tasks.forecast.frames import actuals, forecast_frame
from recurra.tasks.forecast.network import Network
from recurra.tasks.forecast.scores import MODEL_NAME, Evaluation, score
from recurra.tasks.forecast.spans import Forecasts, Origins, Span, ratio
from recurra.tasks.forecast.windows import Source

_WORST_SERIES, _PERIODS = 10, 60


def view(model: Forecaster, given: Given) -> View:
    settings, network, targets = model.settings_, model._model.network, model._recent.layout.targets
    source: Any
    if given.data is None:
        source = model._model.source(model._recent)
        ends = Span.history(model._recent).stop
        origins = Span(ends, ends + 1).origins(len(targets), reach=1)
        where, scored, own = "the end of the training table, which the model keeps", model.holdout_, _outlook(model)
        scored_on = "held-out rows"
    else:
        source, span, notes = model._span_from(given.data, given.start)
        forecasts = model._rolling(source, span, None)
        if (scored := score(source, forecasts, span)) is None:
            raise InputError("Every value of the target is missing in the rows to score.")
        blocks = [
            f"Forecasts of {given.source} from {figures.scored_period(scored)}, each made from earlier rows only.",
            *map(Callout, notes),
            *score_blocks(scored),
            *_last_forecasts(model, source, span),
            Charts([error_by_step_chart(scored.by_step), _error_in_time(source, forecasts)]),
            _worst_series(scored) if len(source.panel.names) > 1 else None,
            _held_out(model),
            Aside(" ".join(source.panel.notes)) if source.panel.notes else None,
        ]
        origins, where, own = forecasts.origins, given.source, Section("Backtest", blocks)
        scored_on = "rows that it may have trained on" if notes else where

    sample = origins.take(np.unique(np.linspace(0, len(origins.row) - 1, FLOW_SEQUENCES).astype(int)))
    last = origins.take(np.flatnonzero((origins.series == origins.series[0]) & (origins.target == 0))[-1:])
    series = f" of {source.panel.names[last.series[0]]}" if source.panel.layout.series else ""
    step = f"One step reads {counted(settings.patch, 'row')}, and a forecast takes {counted(settings.steps, 'step')}"
    step += f", of which only the last {MOST_STEPS:,} were run here." if settings.steps > MOST_STEPS else "."
    blends = isinstance(network, Network)
    return View(
        title=f"Inside a forecaster of {listing(targets, 4)}, {counted(settings.horizon, 'step')} ahead",
        summary=_summary(model),
        networks=network,
        headline=_headline(scored, scored_on, len(targets)),
        sections=[own, held_out_section(model) if given.data is None else None],
        flow=Probe(
            lambda: network(source.windows(sample)),
            f"It was measured on {counted(len(sample.row), 'window')} from {where}. {step}",
        ),
        units={"": "row" if settings.patch == 1 else f"step of {settings.patch} rows"},
        heat=Probe(
            lambda: network(source.windows(last)),
            f"The last window of {targets[0]}{series} from {where}. Each step is named by the last row that it reads.",
        ),
        labels={"": _step_times(source, last)},
        caveat=f"Summaries of all {settings.lookback:,} rows also reach the forecast directly." * blends,
        warnings=_warnings(model),
        restart=LAST_PASS,
        other_parts=[Part("blend", "Linear, set by regression", network.blend.numel())]
        if isinstance(network, Network)
        else [],
        shows_last_steps=True,
    )


def _summary(model: Forecaster) -> str:
    if model.settings_.recipe == "textbook":
        return "The recurrent layers read a window of z-scores, and a linear layer forecasts from the last state."
    shares = sorted({choice.network_share * (not choice.naive_season) for choice in model._model.choices})
    used = f"{shares[0]:.0%}" + f" to {shares[-1]:.0%}" * (len(shares) > 1)
    return (
        "A linear blend of naive forecasts makes a first forecast. The network adds a correction, of which held-out "
        f"rows chose to use {used}, and sets the bands."
    )


def _warnings(model: Forecaster) -> list[str]:
    named = zip(model._recent.layout.targets, model._model.choices, strict=True)
    unused = [name for name, choice in named if choice.naive_season or not choice.network_share]
    warning = (
        f"The network did not help on held-out rows, so the forecast of {listing(unused, 8)} does not use it. "
        "What this page shows of the network does not explain that forecast."
    )
    return [warning] if unused else []


def _headline(scored: Evaluation | None, where: str, targets: int) -> list[tuple[str, str]]:
    if scored is None:
        return []
    row = scored.overall[scored.overall["model"] == MODEL_NAME].iloc[0]
    return [(number(row["mae"]), "MAE" + f" of {cut(row['target'], 20)}" * (targets > 1) + f" on {where}")]


def _outlook(model: Forecaster) -> Section:
    hint = Aside("Give a table with later rows to see a backtest.")
    try:
        forecast = model.predict()
    except InputError:
        return Section("Forecast", ["The next forecast needs known-future rows, so it is not drawn.", hint])
    return Section("Forecast", ["What follows the training table.", *outlook_charts(model.recent_, forecast), hint])


def _last_forecasts(model: Forecaster, source: Source, span: Span) -> list[Block]:
    """The last few horizons of the first few series, end to end."""
    settings, horizon = model.settings_, model.settings_.horizon
    runs = np.minimum(span.lengths // horizon, backtest_runs(horizon))
    count = np.count_nonzero(runs) * len(settings.targets)
    runs[np.cumsum(runs > 0) > CHARTED_LINES] = 0
    origins = Span(span.stop - runs * horizon, span.stop).origins(len(settings.targets), horizon, stride=horizon)
    forecasts = model._model.forecast(source, origins.take(origins.target < CHARTED_LINES))
    frame = forecast_frame(source.panel, forecasts, settings.quantiles, backtest=True)
    more = Aside(f"The first {CHARTED_LINES} of {count:,} are drawn.") if count > CHARTED_LINES else None
    return [*backtest_charts(frame, horizon, CHARTED_LINES), more]


def _error_in_time(source: Source, forecasts: Forecasts) -> Chart | None:
    """The first target's error in each of a few periods, by when the forecast was made."""
    own, panel = forecasts.take(forecasts.origins.target == 0), source.panel
    error, steps = np.abs(own.point - actuals(panel, own.origins)), panel.steps()[own.origins.row]
    period = (steps - steps.min()) * _PERIODS // (np.ptp(steps) + 1)
    known, first = np.isfinite(error), np.unique(period, return_index=True)[1]
    if len(first) < 2 or not known.any():
        return None
    mae = ratio(np.bincount(period, np.where(known, error, 0).sum(1)), np.bincount(period, known.sum(1)))
    errors = pd.DataFrame({"time": panel.times(own.origins.row[first]), "mae": mae[period[first]]})
    return error_in_time_chart(f"Error of {panel.layout.targets[0]} through time", errors)


def _held_out(model: Forecaster) -> Folded | None:
    if model.holdout_ is None:
        return None
    summary = f"For comparison, the error on rows held out from training, {figures.scored_period(model.holdout_)}"
    return Folded(summary, score_blocks(model.holdout_)[:1])


def _worst_series(scored: Evaluation) -> Folded:
    worst = scored.by_series[scored.by_series["model"] == MODEL_NAME].nlargest(_WORST_SERIES, "mase")
    rows = [
        [str(row["series"]), str(row["target"]), number(row["mase"]), number(row["mae"])] for _, row in worst.iterrows()
    ]
    return Folded("The series with the highest MASE", [TextTable(["series", "target", "MASE", "MAE"], rows, 2)], True)


def _step_times(source: Source, origin: Origins) -> list[str]:
    settings, first = source.settings, source.panel.offsets[origin.series[0]]
    rows = origin.row[0] - settings.patch * np.arange(min(settings.steps, MOST_STEPS))[::-1]
    return ["no row"] * int(np.sum(rows < first)) + figures.moments(source.panel.times(rows[rows >= first]))
