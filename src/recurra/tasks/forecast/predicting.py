"""What a fitted forecaster does, whether torch or an exported graph runs its network."""

import warnings
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from recurra import limits
from recurra.data.options import SeriesOptions
from recurra.data.series import Panel, read_panel, with_future
from recurra.errors import InputError
from recurra.tasks.forecast.continuing import continued
from recurra.tasks.forecast.frames import forecast_frame
from recurra.tasks.forecast.observed import Observed
from recurra.tasks.forecast.scores import Evaluation, score
from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.spans import Forecasts, Origins, Span
from recurra.tasks.forecast.tables import after_training, rows_shared
from recurra.tasks.predictor import Predictor

_SCORED_POINTS = 2_000_000


class Engine(Protocol):
    settings: Settings

    def source(self, panel: Panel) -> Any: ...

    def forecast(self, source: Any, origins: Origins) -> Forecasts: ...


class Forecasting(SeriesOptions, Predictor):
    _model: Engine
    _recent: Panel

    def predict(self, table: Any = None, future: Any = None) -> pd.DataFrame:
        """The horizon after the end of a table, by default the training table. `future` has known-future rows."""
        self._require_fitted()
        if table is not None:
            panel = self._continued(self._read(table, future))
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

    def _read(self, table: Any, future: Any = None) -> Panel:
        return read_panel(table, self, self.settings_.horizon, layout=self._recent.layout, future=future)

    def _continued(self, own: Panel) -> Panel:
        panel = continued(own, self._recent, seamless=True)
        if panel is not own:
            panel.notes.append("The table follows on from the training table, whose last rows serve as its history.")
        return panel

    def _span_from(self, table: Any, start: Any) -> tuple[Observed, Span, list[str]]:
        self._require_fitted()
        panel = self._continued(own := self._read(table))
        history, notes = Span.history(panel), []
        own_start = history.start + own.first_steps - panel.first_steps  # the kept rows are never scored
        first = after_training(panel, self._recent, self.settings_) if start is None else panel.rows_at(start)
        if start is None and (history.stop - first < panel.horizon).all():
            first = history.start + np.minimum(self.settings_.lookback, (panel.lengths - panel.horizon + 1) // 2)
            notes.append("No whole horizon follows the training table, so the model may have trained on these rows.")
        elif (first.clip(own_start) < history.start + rows_shared(panel, self._recent)).any():
            notes.append("The start lies within the training table, so the model may have trained on these rows.")
        first = first.clip(np.maximum(own_start, history.start + 1), history.stop)
        return self._model.source(panel), Span(first, history.stop), notes

    def _rolling(self, source: Observed, span: Span, stride: int | None) -> Forecasts:
        horizon, targets = self.settings_.horizon, len(self.settings_.targets)
        if stride is None:
            origins = span.spread_origins(targets, horizon, _SCORED_POINTS // horizon)
        elif isinstance(stride, int | np.integer) and stride >= 1:
            origins = span.origins(targets, horizon, min(stride, limits.GRID_VALUES))
            values = len(origins.row) * horizon * (1 + len(self.settings_.quantiles))
            limits.refuse_over(values, limits.FORECAST_VALUES, "These forecasts hold {} values", "Raise the stride.")
        else:
            raise InputError(f"stride must be a whole number of at least 1, not {stride!r}.")
        if not len(origins.row):
            raise InputError(
                f"No whole horizon of {horizon:,} steps begins at or after the start: "
                f"at most {span.lengths.max():,} rows follow it."
            )
        return self._model.forecast(source, origins)
