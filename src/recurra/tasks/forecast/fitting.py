"""The order of a fit: train on the oldest rows, choose on the next, score on the newest, then learn from them all."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recurra.data.series import Panel
from recurra.tasks.forecast.blend import BlendRegression, Inputs
from recurra.tasks.forecast.effects import Effect
from recurra.tasks.forecast.examples import Batch, Examples, Sampler, forecast_loss
from recurra.tasks.forecast.model import Forecasts, Model, Parts
from recurra.tasks.forecast.network import Network
from recurra.tasks.forecast.options import ForecastOptions
from recurra.tasks.forecast.selection import Sample, calibrate, choose_forecasts, with_shares
from recurra.tasks.forecast.settings import MOST_LINKED_TARGETS
from recurra.tasks.forecast.spans import Span, Split, ratio
from recurra.training import Budget, History, Objective, Optimization, Processes

_EPOCHS = 6
_LABELS_A_STEP = 12_288
_CHECKED_ORIGINS, _CHECKED_POINTS = 4096, 200_000
_FEWEST_FOR_LEVEL, _FEWEST_FOR_BANDS = 30, 200  # horizons in the training rows


class Fit:
    """One fit of a model. `train` is the task's way into the training loop."""

    start: Model | None = None  # the model being fine-tuned
    final_share = 0.3  # of the first run's steps, for the run on all rows

    def __init__(
        self,
        model: Model,
        panel: Panel,
        split: Split,
        options: ForecastOptions,
        train: Callable[..., History],
        processes: Processes,
    ) -> None:
        self.model, self.split, self.train, self.processes = model, split, train, processes
        self.settings = s = model.settings
        self.source = model.source(panel)
        self.examples = Examples(self.source, split.train)
        self.rng = np.random.default_rng(options.seed)
        self.sampler = Sampler(self.examples, split.train)
        self.checked = max(min(_CHECKED_ORIGINS, _CHECKED_POINTS // s.horizon), 8 * len(s.targets))
        self.valid = self._sample(split.valid)
        self.seen = Sample(
            self.examples, self.sampler.draw(self.rng, min(self.checked, len(self.sampler.cells))), split.train.stop
        )
        rows = len(self.sampler.cells)
        windows = int(np.clip(_LABELS_A_STEP // s.horizon, 64, 1024)) // s.origins
        self.batch_size = options.batch_size or (
            64 if s.recipe == "textbook" else int(np.clip(windows, 8, min(128, max(rows // 4, 16))))
        )
        # A long horizon uses each row as many labels, so a small table is learnt, and then memorised, sooner.
        self.steps = int(np.clip((3.5 if s.horizon > 3 and rows < 100_000 else 6) * math.sqrt(rows), 180, 6000))
        # Weight decay stands in for the rows that a small table lacks.
        decay = float(np.clip(30_000 / rows, 0.03, 1))
        self.optimization = Optimization(learning_rate=options.learning_rate or 1e-2, weight_decay=decay)
        self.inputs = [Inputs.OWN_HISTORY] * len(s.targets)
        self.history = History()

    def learn_and_choose(self, time_share: float) -> None:
        """Fit on the training rows, and settle every choice on the validation rows."""
        network = self.model.network
        if isinstance(network, Network):
            self._fit_effects(self.split.train)
            self._choose_blend(network)
            linear = self._measure_growth()
            budget = Budget(epochs=_EPOCHS, steps_per_epoch=self.steps // _EPOCHS)
            objective = self._objective(self.sampler, self._validate)
            self.history = self.train(network, objective, self.optimization, budget, time_share=time_share)
            parts = self._parts(self.valid)
            choose_forecasts(self.model, self.valid, parts, self.seen, linear, self.start)
        else:
            self._train_textbook()
            self._measure_growth()
            parts = self._parts(self.valid)
        self.held_out = [(self.valid, parts)]
        calibrate(self.model, self.held_out, self.start)

    def forecast_test_rows(self) -> Forecasts | None:
        """Forecasts of rows that nothing has seen so far. Their errors then join those that set the bands."""
        test, horizon = self.split.test, self.settings.horizon
        # Whole horizons only, unless the held-out rows are fewer than one.
        padded = Span(test.start, np.where(test.lengths > 0, np.maximum(test.stop, test.start + horizon), test.stop))
        origins = padded.spread_origins(len(self.settings.targets), horizon, 4 * self.checked)
        forecasts = self.model.forecast(self.source, origins) if len(origins.row) else None
        if forecasts is not None:
            sample = self._sample(test)
            calibrate(self.model, [*self.held_out, (sample, self._parts(sample))], self.start)
        return forecasts

    def learn_newest_rows(self) -> None:
        """A short run on every row, from the weights so far."""
        network, whole = self.model.network, self.split.whole
        # Machines that round differently might choose differently, and then wait for one another.
        choices = self.processes.first([(choice.naive_season, choice.network_share) for choice in self.model.choices])
        if not isinstance(network, Network) or all(naive_season for naive_season, _ in choices):
            return
        self._fit_effects(whole)
        sampler = Sampler(self.examples, whole, newest=Span(self.split.valid.start, whole.stop))
        network.blend = self._blend(BlendRegression(network.features, sampler, self.rng))
        if self.history.interrupted or not any(share for _, share in choices):
            return
        budget = Budget(epochs=1, steps_per_epoch=math.ceil(self.final_share * (self.history.best_step or 1)))
        gentler = replace(self.optimization, learning_rate=0.4 * self.optimization.learning_rate)
        self.train(network, self._objective(sampler), gentler, budget, time_share=0.95, as_given=True)

    def _sample(self, span: Span) -> Sample:
        origins = span.spread_origins(len(self.settings.targets), 1, self.checked)
        if len(origins.row) > 2 * self.checked:  # more series than are needed
            origins = origins.take(np.sort(self.rng.choice(len(origins.row), self.checked, replace=False)))
        return Sample(self.examples, origins, span.stop)

    def _parts(self, sample: Sample) -> Parts:
        return self.model.parts(self.source, sample.origins)

    def _validate(self) -> float:
        return float(
            np.min([self.valid.loss(forecast) for forecast in with_shares(self._parts(self.valid))[:3]], 0).mean()
        )

    def _objective(self, sampler: Sampler, validate: Callable[[], float] | None = None) -> Objective:
        # A network memorises a small table, and would learn from that to draw no band at all.
        learns_bands = len(self.sampler.cells) >= _FEWEST_FOR_BANDS * self.settings.horizon
        coverages = torch.tensor(self.settings.coverages, device=self.model.device) if learns_bands else None

        def batches(rng: np.random.Generator) -> Iterator[Batch]:
            while True:
                yield sampler.training_batch(rng, self.batch_size, self.processes.share)

        return self._minimising_error(batches, coverages, validate)

    def _minimising_error(self, batches: Any, coverages: Tensor | None, validate: Any) -> Objective:
        def loss(batch: Batch) -> Tensor:
            return forecast_loss(self.model.network(batch.windows), batch, coverages)

        return Objective(batches, loss, validate, "error", for_graph=lambda batch: batch)  # windows have one length

    def _train_textbook(self) -> None:
        network, sampler, size = self.model.network, self.sampler, self.batch_size

        def batches(rng: np.random.Generator) -> Iterator[Batch]:
            cells = rng.permutation(sampler.cells)
            for first in range(0, len(cells), size):
                own = self.processes.share(cells[first : first + size])
                yield self.examples.batch(sampler.origins(own), sampler.span.stop)

        def validate() -> float:
            point = self.model.point(self.source, self.valid.origins, self._parts(self.valid))
            return float(self.valid.loss(point).mean())

        objective = self._minimising_error(batches, None, validate)
        budget = Budget(epochs=20, steps_per_epoch=math.ceil(len(sampler.cells) / size), patience=5)
        self.history = self.train(
            network, objective, Optimization("adam", learning_rate=1e-3, schedule="constant"), budget, time_share=0.9
        )

    def _fit_effects(self, span: Span) -> None:
        s, source, codes = self.settings, self.source, self.source.panel.future.codes
        if not s.future and not codes.shape[1]:
            return
        self.model.effects = []
        for index, target in enumerate(s.targets):
            values, changes = source.encoded[:, index], self.examples.changes[:, index]
            start = self.start.effects[index] if self.start else None
            # Series on a linear scale differ in size, so the effect on each is in units of its own changes.
            units = changes if s.several_series and not target.log_unit else np.ones_like(changes)
            self.model.effects.append(
                Effect.fit(values, source.future_numbers, codes, span=span, lag=s.base_season, units=units, start=start)
            )
        source.use_effects(self.model.effects)

    def _choose_blend(self, network: Network) -> None:
        regression = BlendRegression(network.features, self.sampler, self.rng)
        targets = range(len(self.settings.targets))
        kinds = list(Inputs) if len(targets) <= MOST_LINKED_TARGETS else [Inputs.OWN_HISTORY]
        if len(targets) == 1 and not network.features.linear_covariates:
            kinds.remove(Inputs.COVARIATES)
        if self.seen.evidence.min() < _FEWEST_FOR_LEVEL:  # too little to tell a return to the mean from chance
            kinds = [inputs for inputs in kinds if inputs != Inputs.LEVEL]
        blends, forecasts = [], []
        for inputs in kinds:
            network.blend = torch.stack([regression.weights(target, inputs) for target in targets])
            blends.append(network.blend)
            forecasts.append(self._parts(self.valid).linear)
        chosen = self.valid.prefer(forecasts, caution=0.3)
        self.inputs = [kinds[index] for index in chosen]
        network.blend = torch.stack([blends[index][target] for target, index in enumerate(chosen)])

    def _blend(self, regression: BlendRegression) -> Tensor:
        """The blend that was chosen, from other rows."""
        return torch.stack([regression.weights(*choice) for choice in enumerate(self.inputs)])

    def _measure_growth(self) -> np.ndarray:
        """Start the bands from the errors on training rows, step by step. Returns the forecasts of those rows."""
        parts, origins, growth = self._parts(self.seen), self.seen.origins, self.model.network.growth
        point = self.model.point(self.source, origins, parts)
        errors = np.minimum(np.abs(point - self.seen.labels) / parts.scale[:, None], 10)
        steps = np.arange(self.settings.horizon)
        for target in range(len(growth)):
            own = errors[origins.target == target]
            mean = ratio(np.nansum(own, 0), np.isfinite(own).sum(0))
            if (known := np.isfinite(mean)).any():
                growth[target] = self.source.tensor(np.interp(steps, steps[known], mean[known]).clip(1e-3))
        return point
