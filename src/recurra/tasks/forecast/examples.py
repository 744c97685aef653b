"""Training examples: windows drawn at random, their labels, and the loss."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recurra.errors import InputError
from recurra.tasks.forecast.network import Outputs
from recurra.tasks.forecast.spans import Origins, Span, mean_change
from recurra.tasks.forecast.windows import Source, Windows

_NEW_SERIES_SHARE = 0.05  # of windows have their history cut short, as a new series' is
_NEWEST_SHARE = 0.25
_HEAVIEST = 5.0


class Batch(NamedTuple):
    windows: Windows
    labels: Tensor  # (batch, origins, horizon) less the anchor, NaN where missing or held out
    dithered: Tensor  # the same with counts spread over their unit, so that their quantiles move smoothly
    unit: Tensor  # (batch,) errors are divided by it
    squared: Tensor  # (batch,) whether the loss is the squared error


class Examples:
    """Labels, and the unit in which each series' errors count."""

    def __init__(self, source: Source, train: Span) -> None:
        self.source, settings = source, source.settings
        targets = settings.targets
        self.powers = np.array([target.power for target in targets])
        self.dithered = source.encoded
        if any(target.kind == "count" for target in targets):
            noise = np.random.default_rng(0).uniform(-0.5, 0.5, source.encoded.shape)
            columns = zip(targets, source.panel.target.T, noise.T, strict=True)
            self.dithered = np.column_stack([t.encode(values + u * (t.kind == "count")) for t, values, u in columns])
        typical = np.array([target.typical_change for target in targets])
        changes = [mean_change(v, train, settings.lag, t.power) for t, v in zip(targets, source.encoded.T, strict=True)]
        self.changes = np.where(np.column_stack(changes) > 0, np.column_stack(changes), typical)  # (series, targets)
        # Halfway between every series counting alike and every error counting alike.
        self.units = self.changes / np.sqrt(self.changes / typical).clip(0.25, 4)
        if settings.recipe == "textbook":
            self.units = np.broadcast_to([target.spread for target in targets], self.units.shape)

    def labels(self, origins: Origins, stop: np.ndarray, reach: int, *, dithered: bool = False) -> np.ndarray:
        """The `reach` values after each origin, on the model's scale; NaN from row `stop[series]` on."""
        rows = origins.rows_ahead(reach)
        values = (self.dithered if dithered else self.source.encoded).take(
            rows * len(self.powers) + origins.target[:, None], mode="clip"
        )
        return np.where(rows < stop[origins.series, None], values, np.nan)

    def batch(self, origins: Origins, stop: np.ndarray, start: np.ndarray | None = None) -> Batch:
        source, s = self.source, self.source.settings
        windows = source.windows(origins, s.origins, start, stop[origins.series])

        def by_origin(dithered: bool) -> Tensor:
            values = self.labels(origins, stop, (s.origins - 1) * s.patch + s.horizon, dithered=dithered)
            return (source.tensor(values) - windows.anchor[:, None]).float().unfold(1, s.horizon, s.patch)

        labels = by_origin(False)
        return Batch(
            windows,
            labels,
            labels if self.dithered is source.encoded else by_origin(True),
            source.tensor(self.units[origins.series, origins.target]).float(),
            source.tensor(self.powers[origins.target] == 2),
        )


class Sampler:
    """Draws windows whose labels lie in `span`, and extra ones that reach into `newest`."""

    def __init__(self, examples: Examples, span: Span, newest: Span | None = None) -> None:
        self.examples, self.span = examples, span
        s = examples.source.settings
        wanted = s.lookback if s.recipe == "textbook" else max(s.lag + 4, min(s.lookback // 3, 8 * s.lag))
        warm_up = np.minimum(wanted, span.lengths // 2)
        self.cells = self._observed(Span(span.start + np.maximum(warm_up - 1, 0), span.stop - 1))
        if not len(self.cells):
            raise InputError("There is nothing to train on: the series are too short, or their values are missing.")
        self.newest = self.cells[:0]
        if newest is not None:
            reach = s.origins * s.patch // 2
            self.newest = self._observed(Span(np.maximum(newest.start - reach, span.start + warm_up), span.stop - 1))

    def origins(self, cells: np.ndarray) -> Origins:
        row, target = np.divmod(cells, len(self.examples.powers))
        return Origins(np.searchsorted(self.span.start, row, side="right") - 1, row, target)

    def draw(self, rng: np.random.Generator, size: int) -> Origins:
        return self.origins(rng.choice(self.cells, size, replace=size > len(self.cells)))

    def training_batch(
        self, rng: np.random.Generator, size: int, share: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> Batch:
        """`share` picks this process's windows."""
        s = self.examples.source.settings
        cells = self.cells[rng.integers(len(self.cells), size=size)]
        if len(self.newest):
            cells = np.where(rng.random(size) < _NEWEST_SHARE, rng.choice(self.newest, size), cells)
        origins = self.origins(share(cells))
        start = self.span.start[origins.series]
        if not s.several_series:
            return self.examples.batch(origins, self.span.stop)
        cut = origins.row + 1 - (s.lookback ** share(rng.random(size))).astype(int)
        start = np.where(share(rng.random(size)) < _NEW_SERIES_SHARE, np.maximum(cut, start), start)
        batch = self.examples.batch(origins, self.span.stop, start)
        static = batch.windows.static
        known = self.examples.source.tensor(share(rng.random((size, static.codes.shape[1]))) >= _NEW_SERIES_SHARE)
        return batch._replace(windows=batch.windows._replace(static=static._replace(codes=static.codes * known)))

    def _observed(self, span: Span) -> np.ndarray:
        encoded, rows = self.examples.source.encoded, span.rows()[1]
        return (rows[:, None] * encoded.shape[1] + np.arange(encoded.shape[1]))[~np.isnan(encoded[rows])]


def relative_weight(scale: Tensor, batch: Batch) -> Tensor:
    """The weight of an error measured in its window's scale. Shape (batch,)."""
    weight = (scale / batch.unit).clamp(max=_HEAVIEST)
    return weight.where(~batch.squared, weight.square())


def forecast_loss(outputs: Outputs, batch: Batch, coverages: Tensor | None) -> Tensor:
    """The forecast's error plus, given the bands' `coverages`, the pinball loss of their middle and edges."""
    scale, known = outputs.scale[:, None, None], ~batch.labels.isnan()
    forecast = outputs.linear + outputs.correction
    error = (batch.labels.nan_to_num() - forecast) / scale
    loss = error.abs().where(~batch.squared[:, None, None], error.square())
    if coverages is not None:
        residual = (batch.dithered.nan_to_num() - forecast.detach() - outputs.shift) / scale
        sides = torch.stack([-residual, residual], 3).detach()[..., None]
        beyond = sides - outputs.widths / scale[..., None, None]
        pinball = beyond * ((1 + coverages) / 2 - (beyond < 0).float())
        loss = loss + residual.abs() / 10 + pinball.flatten(3).sum(3) / (2 * max(len(coverages), 1))
    return (loss * (known * relative_weight(outputs.scale, batch)[:, None, None])).sum() / known.sum().clamp(min=1)
