"""The HTML report of a forecast."""

from typing import Any

import pandas as pd

from recurra.errors import InputError
from recurra.files import PathLike
from recurra.reports import figures
from recurra.reports.blocks import Aside, Block, Callout, Charts, Folded, Section
from recurra.reports.forecast_charts import backtest_charts, error_by_step_chart, outlook_charts
from recurra.reports.page import write_page
from recurra.reports.sections.learning import learning_charts, learning_remark
from recurra.reports.sections.notes import notes_section
from recurra.reports.wording import training_sentence
from recurra.tasks.forecast.forecaster import Forecaster
from recurra.tasks.forecast.scores import Evaluation

LAST_PASS = "a last pass over all rows, the held-out ones too"
_LISTED_ROWS, _SCORED_TARGETS = 500, 20


def forecast_report(model: Any, path: PathLike, *, forecast: pd.DataFrame | None = None, source: str = "") -> None:
    """Write one HTML file, which needs no network, about a fitted Forecaster and what follows its training table.

    Pass `forecast`, the result of `model.predict(future=...)`, if the model needs known-future rows.
    """
    if not isinstance(model, Forecaster):
        raise InputError(f"forecast_report needs a Forecaster, not a {type(model).__name__}. Use recurra.inspect.")
    model._require_fitted()
    forecast = model.predict() if forecast is None else forecast
    listed = f" (the first {_LISTED_ROWS} of {len(forecast):,} rows)" if len(forecast) > _LISTED_ROWS else ""
    opening = [
        source and Aside(f"From {source}"),
        model.verdict_ and Callout(model.verdict_),
        *outlook_charts(model.recent_, forecast),
        Folded(f"The forecast as a table{listed}", [figures.forecast_table(forecast.head(_LISTED_ROWS))]),
    ]
    curves = learning_charts(history := model.history_)
    training = [training_sentence(history), *([Charts(curves), learning_remark(history, LAST_PASS)] if curves else [])]
    sections = [held_out_section(model), Section("Training", training), notes_section(model, model.notes_)]
    write_page(path, f"Forecast of {figures.title(forecast)}", opening, sections)


def held_out_section(model: Forecaster) -> Section | None:
    if model.holdout_ is None:
        return None
    period = figures.scored_period(model.holdout_)
    blocks = [
        f"Measured from {period}, on rows that neither trained nor chose the model.",
        *score_blocks(model.holdout_),
        *backtest_charts(model.holdout_forecasts_, model.settings_.horizon, most_lines=1),
        error_by_step_chart(model.holdout_.by_step, wide=True),
    ]
    return Section("Error on held-out rows", blocks)


def score_blocks(evaluation: Evaluation) -> list[Block]:
    scores = evaluation.overall
    targets = scores["target"].unique()
    more = f" These are the first {_SCORED_TARGETS} of {len(targets):,} targets." * (len(targets) > _SCORED_TARGETS)
    return [
        figures.score_table(scores[scores["target"].isin(targets[:_SCORED_TARGETS])]),
        Aside(
            "Lower errors are better. MAE and RMSE are in the target's units; “in band” is the share of actual values "
            f"inside the forecast's band.{more}"
        ),
    ]
