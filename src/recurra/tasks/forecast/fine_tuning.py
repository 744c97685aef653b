"""A fit that goes on from a fitted model. Its scales and sizes stay, and each linear part is drawn towards its own."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import get_args

import numpy as np
import torch

from recurra.data.series import Panel
from recurra.data.tables.cells import listing
from recurra.errors import InputError
from recurra.tasks.forecast.blend import BlendRegression
from recurra.tasks.forecast.fitting import Fit
from recurra.tasks.forecast.model import Model
from recurra.tasks.forecast.network import Network
from recurra.tasks.forecast.options import ForecastOptions
from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.spans import Split
from recurra.tasks.forecast.targets import Kind, kind_of
from recurra.training import History, Processes

_FIRMNESS = (100.0, 1000.0, 3.0)  # of the pull towards the earlier blend, in order of preference
_FEWEST_STEPS = 30


def settings_for(panel: Panel, earlier: Settings, options: ForecastOptions) -> Settings:
    """The earlier settings, but a target that was a count, or never negative, may turn out not to be."""
    targets = []
    for name, target, values in zip(panel.layout.targets, earlier.targets, panel.target.T, strict=True):
        known = values[~np.isnan(values)]
        if target.kind != "yes/no":
            target = replace(target, kind=min(target.kind, kind_of(known), key=get_args(Kind).index))
        elif not np.isin(known, (0, 1)).all():
            raise InputError(f"The model forecasts {name} as yes or no, but the table has other values than 0 and 1.")
        targets.append(target)
    return replace(earlier, targets=targets, dropout=earlier.dropout if options.dropout is None else options.dropout)


def fine_tuning_note(panel: Panel, earlier: Panel) -> str:
    note = "Fine-tuned a fitted model, with its columns, scales and seasons."
    if len(absent := earlier.names.astype(str).difference(panel.names.astype(str))):
        note += (
            f" It keeps no rows of series that the new table lacks ({listing(absent, 5)}):"
            " give predict their table, and evaluate a start."
        )
    return note


class FineTuning(Fit):
    start: Model
    final_share = 1.0

    def __init__(
        self,
        model: Model,
        panel: Panel,
        split: Split,
        options: ForecastOptions,
        train: Callable[..., History],
        processes: Processes,
        start: Model,
    ) -> None:
        model.network.load_state_dict(start.network.state_dict())
        model.effects = start.effects
        super().__init__(model, panel, split, options, train, processes)
        self.start = start
        self.steps = max(min(self.steps // 2, round(2 * math.sqrt(len(self.sampler.cells)))), _FEWEST_STEPS)
        self.optimization = replace(self.optimization, weight_decay=0.03)  # more would wear away what it knows
        self.firmness = [_FIRMNESS[0]] * len(self.settings.targets)

    def _choose_blend(self, network: Network) -> None:
        regression, forecasts = BlendRegression(network.features, self.sampler, self.rng), []
        for firmness in _FIRMNESS:
            self.firmness = [firmness] * len(self.firmness)
            network.blend = self._blend(regression)
            forecasts.append(self._parts(self.valid).linear)
        self.firmness = [_FIRMNESS[index] for index in self.valid.prefer(forecasts, caution=0.3)]
        network.blend = self._blend(regression)

    def _blend(self, regression: BlendRegression) -> torch.Tensor:
        assert isinstance(self.start.network, Network)
        earlier = self.start.network.blend.to(self.model.device)
        return torch.stack([regression.adjusted(t, earlier[t], firmness) for t, firmness in enumerate(self.firmness)])

    def _measure_growth(self) -> np.ndarray:
        """The network has learnt its bands relative to the earlier growth, so that stays."""
        return self._parts(self.seen).linear
