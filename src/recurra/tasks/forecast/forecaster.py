"""Forecasting tables of time series."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import pandas as pd
from torch import Tensor

from recurra.data.series import Panel
from recurra.tasks.base import Task
from recurra.tasks.forecast.fine_tuning import FineTuning, fine_tuning_note, settings_for
from recurra.tasks.forecast.fitting import Fit
from recurra.tasks.forecast.frames import forecast_frame, history_frame
from recurra.tasks.forecast.model import Model
from recurra.tasks.forecast.options import ForecastOptions
from recurra.tasks.forecast.predicting import Forecasting
from recurra.tasks.forecast.scores import Evaluation, score
from recurra.tasks.forecast.settings import choose_settings
from recurra.tasks.forecast.summary import describe, verdict
from recurra.tasks.forecast.tables import kept_rows, read_training_rows, recent_rows

_CHARTED_SERIES = 12


class Forecaster(ForecastOptions, Task, Forecasting):
    """Forecasts the next `horizon` steps of one or many series. A table is a pandas or Polars frame, or a path.

    After `fit`, `holdout_` has the error on rows that neither trained nor chose the model, `verdict_` sets it against
    the naive forecasts, `notes_` lists what was assumed, and `settings_` what was read off the data.
    """

    _FIXED = (
        *Task._FIXED,
        *("horizon", "quantiles", "seasons", "lookback", "scaling", "loss", "calendar", "recipe"),
        *("target", "time", "series", "past", "future", "static", "categorical", "frequency", "timezone"),
    )
    _model: Model
    holdout_: Evaluation | None
    holdout_forecasts_: pd.DataFrame | None  # of the first few series; not saved

    def fit(self, table: Any, valid: Any = None) -> Self:
        """Learn from a table. `valid` holds later rows or other series to judge by, in place of the newest rows."""
        with self._fitting():
            start = self._start
            own, panel, split = read_training_rows(table, valid, self, start and start._recent)
            self._learns_from(panel.to_state(), split)
            settings = settings_for(panel, start.settings_, self) if start else choose_settings(panel, split, self)
            self._model = Model(settings, panel.layout, self.cell, self._device())
            self._recent = recent_rows(own, settings)
            parts = self._model, panel, split, self, self._train, self._checkpoint.processes
            fit = FineTuning(*parts, start._model) if start else Fit(*parts)
            fit.learn_and_choose(time_share=0.65 if valid is None else 0.9)
            self.holdout_ = self.holdout_forecasts_ = None
            if forecasts := fit.forecast_test_rows():
                self.holdout_ = score(fit.source, forecasts, split.test)
                charted = forecasts.take(forecasts.origins.series < forecasts.origins.series[0] + _CHARTED_SERIES)
                frame = forecast_frame(panel, charted, settings.quantiles, backtest=True)
                self.holdout_forecasts_ = frame[frame["actual"].notna()].reset_index(drop=True)
            if valid is None:
                fit.learn_newest_rows()
            if start:
                self.notes_.append(fine_tuning_note(own, start._recent))
            self.notes_ += [*panel.notes, *describe(self._model, panel.layout)]
        return self

    @property
    def verdict_(self) -> str:
        return verdict(self._model, self._recent.layout, self.holdout_)

    @property
    def recent_(self) -> pd.DataFrame:
        """The last rows of the training table's first few series."""
        return history_frame(self._recent.tail(kept_rows(self.settings_)), _CHARTED_SERIES)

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
