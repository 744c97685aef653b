"""An exported forecaster."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recurra.data.options import SeriesOptions
from recurra.data.series import Panel
from recurra.export.file import Exported
from recurra.export.session import Session
from recurra.options import check_options
from recurra.tasks.exported import OnnxModel
from recurra.tasks.forecast.effects import Effect
from recurra.tasks.forecast.naive import chosen_naive, last_value
from recurra.tasks.forecast.observed import Observed
from recurra.tasks.forecast.predicting import Forecasting
from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.spans import Forecasts, Origins


@dataclass
class Feeder:
    """Makes the graph's inputs from a panel."""

    settings: Settings
    effects: list[Effect]
    naive_seasons: list[int | None]

    def source(self, panel: Panel) -> Observed:
        source = Observed(panel, self.settings)
        source.use_effects(self.effects)
        return source

    def inputs(self, source: Observed, origins: Origins) -> dict[str, np.ndarray]:
        windows = source.windows(origins)
        inputs = {"target": windows.target, "history": windows.values, "last": last_value(source, origins)}
        for role in ("past", "future", "static"):
            numbers, codes = getattr(windows, role)
            inputs |= {role: numbers, f"{role}_codes": codes.astype(np.int64)}
        inputs |= {"calendar": windows.calendar, "naive": chosen_naive(source, origins, self.naive_seasons)}
        return inputs if windows.effect is None else inputs | {"effect": windows.effect}


@dataclass
class _Engine(Feeder):
    graph: Session

    def forecast(self, source: Observed, origins: Origins) -> Forecasts:
        runs = [self.graph.run(self.inputs(source, chunk)) for chunk in source.chunks(origins)]
        return Forecasts(origins, *(np.concatenate([run[name] for run in runs]) for name in ("forecast", "quantiles")))


class OnnxForecaster(OnnxModel, Forecasting):
    def _restore(self, state: dict[str, Any], exported: Exported) -> None:
        check_options(reading := SeriesOptions(**exported.description["options"]))
        vars(self).update(vars(reading))
        model = state["model"]
        effects = [Effect(**effect) for effect in model["effects"]]
        seasons = [choice["naive_season"] for choice in model["choices"]]
        self._model = _Engine(Settings.from_state(model["settings"]), effects, seasons, exported.graph)
        rows = {name.removeprefix("recent."): array for name, array in exported.arrays.items()}
        self._recent = Panel.from_state(state["recent"], rows)
