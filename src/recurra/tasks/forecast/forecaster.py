"""Forecasting tables of time series."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from recurra.data.series import Panel, read_panel, with_future
from recurra.errors import InputError
from recurra.tasks.base import Task
from recurra.tasks.forecast.fitting import Fit
from recurra.tasks.forecast.frames import forecast_frame, history_frame
from recurra.tasks.forecast.model import Forecasts, Model
from recurra.tasks.forecast.options import ForecastOptions
from recurra.tasks.forecast.scores import Evaluation, score
from recurra.tasks.forecast.settings import Settings, choose_settings
from recurra.tasks.forecast.spans import Span
from recurra.tasks.forecast.summary import describe, verdict
from recurra.tasks.forecast.tables import after_training, kept_rows, read_training_rows, recent_rows, rows_shared
from recurra.tasks.forecast.windows import Source

_CHARTED_SERIES = 12
_SCORED_POINTS = 2_000_000


class Forecaster(ForecastOptions, Task):
    """Forecasts the next `horizon` steps of one or many series. A table is a pandas or Polars frame, or a path.

    After `fit`, `holdout_` has the error on rows that neither trained nor chose the model, `verdict_` sets it against
    the naive forecasts, `notes_` lists what was assumed, and `settings_` what was read off the data.
    """

    holdout_: Evaluation | None
    holdout_forecasts_: pd.DataFrame | None  # of the first few series; not saved

    def fit(self, table: Any, valid: Any = None) -> Self:
        """Learn from a table. `valid` holds later rows or other series to judge by, in place of the newest rows."""
        with self._fitting():
            own, panel, split = read_training_rows(table, valid, self)
            settings = choose_settings(panel, split, self)
            self._model = Model(settings, panel.layout, self.cell, self._device())
            self._recent = recent_rows(own, settings)
            fit = Fit(self._model, panel, split, self, self._train)
            fit.learn_and_choose(time_share=0.65 if valid is None else 0.9)
            self.holdout_ = self.holdout_forecasts_ = None
            if forecasts := fit.forecast_test_rows():
                self.holdout_ = score(fit.source, forecasts, split.test)
                charted = forecasts.take(forecasts.origins.series < forecasts.origins.series[0] + _CHARTED_SERIES)
                frame = forecast_frame(panel, charted, settings.quantiles, backtest=True)
                self.holdout_forecasts_ = frame[frame["actual"].notna()].reset_index(drop=True)
            if valid is None:
                fit.learn_newest_rows()
            self.notes_ += [*panel.notes, *describe(self._model, panel.layout)]
        return self

    def predict(self, table: Any = None, future: Any = None) -> pd.DataFrame:
        """The horizon after the end of a table, by default the training table. `future` has known-future rows."""
        self._require_fitted()
        if table is not None:
            panel = self._read(table, future)
        else:
            panel = self._recent if future is None else with_future(self._recent, future, self)
        panel.require_future()
        ends = Span.history(panel).stop
        origins = Span(ends, ends + 1).origins(len(panel.layout.targets), reach=1)
        forecasts = self._model.forecast(self._model.source(panel), origins)
        frame = forecast_frame(panel, forecasts, self.settings_.quantiles, backtest=False)
        frame.attrs["notes"] = [] if table is None and future is None else list(panel.notes)
        return frame

    def backtest(self, table: Any, start: Any = None, stride: int = 1) -> pd.DataFrame:
        """Forecast every `stride`th whole horizon that begins at or after `start`, each from earlier rows only.

        The model is not refitted. By default the backtest starts where the training table ended.
        """
        source, span, notes = self._span_from(table, start)
        forecasts = self._rolling(source, span, stride)
        if notes and start is None:
            warnings.warn(notes[0], stacklevel=2)
        frame = forecast_frame(source.panel, forecasts, self.settings_.quantiles, backtest=True)
        frame.attrs["notes"] = [*source.panel.notes, *notes]
        return frame

    def evaluate(self, table: Any, start: Any = None, stride: int | None = None) -> Evaluation:
        """Score a backtest beside the naive forecasts. By default the stride is 1, or more on a very large table."""
        source, span, notes = self._span_from(table, start)
        evaluation = score(source, self._rolling(source, span, stride), span)
        if evaluation is None:
            raise InputError("Every value of the target is missing in the rows to score.")
        return replace(evaluation, notes=[*source.panel.notes, *notes])

    @property
    def settings_(self) -> Settings:
        return self._model.settings

    @property
    def verdict_(self) -> str:
        return verdict(self._model, self._recent.layout, self.holdout_)

    @property
    def recent_(self) -> pd.DataFrame:
        """The last rows of the training table's first few series."""
        return history_frame(self._recent.tail(kept_rows(self.settings_)), _CHARTED_SERIES)

    def _read(self, table: Any, future: Any = None) -> Panel:
        return read_panel(table, self, self.settings_.horizon, layout=self._recent.layout, future=future)

    def _span_from(self, table: Any, start: Any) -> tuple[Source, Span, list[str]]:
        self._require_fitted()
        panel, notes = self._read(table), []
        history = Span.history(panel)
        first = after_training(panel, self._recent, self.settings_) if start is None else panel.rows_at(start)
        if start is None and (history.stop - first < panel.horizon).all():
            first = history.start + np.minimum(self.settings_.lookback, (panel.lengths - panel.horizon + 1) // 2)
            notes.append("No whole horizon follows the training table, so the model may have trained on these rows.")
        elif (first.clip(history.start) < history.start + rows_shared(panel, self._recent)).any():
            notes.append("The start lies within the training table, so the model may have trained on these rows.")
        return self._model.source(panel), Span(first.clip(history.start + 1, history.stop), history.stop), notes

    def _rolling(self, source: Source, span: Span, stride: int | None) -> Forecasts:
        horizon, targets = self.settings_.horizon, len(self.settings_.targets)
        if stride is None:
            origins = span.spread_origins(targets, horizon, _SCORED_POINTS // horizon)
        elif isinstance(stride, int | np.integer) and stride >= 1:
            origins = span.origins(targets, horizon, stride)
        else:
            raise InputError(f"stride must be a whole number of at least 1, not {stride!r}.")
        if not len(origins.row):
            raise InputError(
                f"No whole horizon of {horizon:,} steps begins at or after the start: "
                f"at most {span.lengths.max():,} rows follow it."
            )
        return self._model.forecast(source, origins)

    def _state(self) -> tuple[dict[str, Any], Mapping[str, Any]]:
        (model, weights), (recent, rows) = self._model.to_state(), self._recent.to_state()
        holdout = self.holdout_ and replace(self.holdout_, by_series=self.holdout_.by_series[:0]).to_dict()
        arrays = {f"network.{name}": a for name, a in weights.items()} | {
            f"recent.{name}": a for name, a in rows.items()
        }
        return {"model": model, "recent": recent, "holdout": holdout}, arrays

    def _restore(self, state: dict[str, Any], arrays: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}

        self._recent = Panel.from_state(state["recent"], under("recent."))
        self._model = Model.from_state(
            state["model"], under("network."), self._recent.layout, self.cell, self._device()
        )
        self.holdout_ = state["holdout"] and Evaluation.from_dict(state["holdout"])
        self.holdout_forecasts_ = None
