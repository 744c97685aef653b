"""The linear blend of naive forecasts, by ridge regression. It carries short series, where a network has too little."""

from enum import IntEnum

import numpy as np
import torch
from torch import Tensor

from recurra.tasks.forecast.examples import Sampler, relative_weight
from recurra.tasks.forecast.features import DECAYS, SPANS, FeatureMaker

_RIDGE, _RIDGE_FOR_EVENTS = 60.0, 300.0  # in rows of evidence
_KNOTS, _FITTED_STEPS = 5, 16
_SAMPLE_CELLS, _SAMPLE_ORIGINS = 6_000_000, 32_768
_REWEIGHTINGS = 3


class Inputs(IntEnum):
    """What a blend may use; each adds to the one before."""

    OWN_HISTORY = 0  # with weights shared by all targets
    COVARIATES = 1
    LEVEL = 2  # the absolute level, which helps only a series that returns to it


class BlendRegression:
    """One sample of training rows, from which each kind of blend is fitted. Weights are smooth in the step ahead."""

    def __init__(self, features: FeatureMaker, sampler: Sampler, rng: np.random.Generator) -> None:
        s, source = features.settings, sampler.examples.source
        self.features, self.rows = features, len(sampler.cells)
        self.events = all(target.power == 2 and target.kind in ("count", "yes/no") for target in s.targets)
        self.ridge = _RIDGE_FOR_EVENTS if self.events else _RIDGE
        steps = np.unique(np.r_[np.geomspace(1, s.horizon, 6), np.linspace(1, s.horizon, _FITTED_STEPS - 4)].round())
        knots = np.linspace(0, np.log(s.horizon), min(s.horizon, _KNOTS))
        basis = np.column_stack([np.interp(np.log(np.arange(s.horizon) + 1), knots, hat) for hat in np.eye(len(knots))])
        self.basis, self.steps = source.tensor(basis), source.tensor(steps.astype(int) - 1)
        stands_for = source.tensor(np.gradient(steps) if len(steps) > 1 else steps).float()
        size = features.aligned_size + features.summary_size
        wanted = min(_SAMPLE_CELLS // (size * len(steps)), _SAMPLE_ORIGINS, 8 * self.rows)
        count = min(wanted // s.origins + 1, self.rows, 4096)
        origins, parts = sampler.draw(rng, count), []
        chunk = max(100_000 // (s.origins * s.horizon + s.lookback), 1)
        for first in range(0, count, chunk):
            batch = sampler.examples.batch(origins.take(slice(first, first + chunk)), sampler.span.stop)
            f = features(batch.windows)
            x = torch.cat([f.aligned[:, :, self.steps], f.summary[:, :, None].expand(-1, -1, len(steps), -1)], 3)
            y = (batch.labels / f.scale[:, None, None] - f.base)[:, :, self.steps]
            weight = relative_weight(f.scale, batch)[:, None, None] * ~y.isnan() * stands_for
            by_window = [a[:, None, None].expand_as(y) for a in (batch.windows.target, batch.squared)]
            parts.append([a.flatten(0, 1).transpose(0, 1) for a in (x, y.nan_to_num(), weight, *by_window)])
        # Each is (steps, samples), and x has a last axis of features.
        self.x, self.y, self.weight, self.target, self.squared = (torch.cat(a, 1) for a in zip(*parts, strict=True))
        self.shared = self._solve(slice(None), features.own_size, self._prior(size))

    def weights(self, target: int, inputs: Inputs) -> Tensor:
        """Shape (horizon, features)."""
        if inputs == Inputs.OWN_HISTORY:
            return self.shared
        size = self.features.relative_size if inputs == Inputs.COVARIATES else self.features.summary_size
        return self._solve(self._samples_of(target), size, self.shared)

    def adjusted(self, target: int, earlier: Tensor, firmness: float) -> Tensor:
        """Weights near `earlier`, on the same inputs. `firmness` multiplies the pull towards them."""
        features = self.features
        on_summary = earlier[:, features.aligned_size :]
        sizes = (features.own_size, features.relative_size, features.summary_size)
        size = next(size for size in sizes if not on_summary[:, size:].any())
        return self._solve(self._samples_of(target), size, earlier, firmness)

    def _samples_of(self, target: int) -> Tensor | slice:
        return self.target[0] == target if len(self.features.settings.targets) > 1 else slice(None)

    def _prior(self, size: int) -> Tensor:
        """With no evidence: a smoothed level or season, and a damped trend."""
        s, aligned = self.features.settings, self.features.aligned_size
        prior = torch.zeros(s.horizon, size, device=self.x.device)
        summary = prior[:, aligned : aligned + self.features.own_size].unflatten(1, (-1, SPANS))
        ahead = torch.arange(s.horizon, device=prior.device)
        if self.events:
            prior[:, aligned - 2] = 0.8  # one event says little about the rate: lean on the smoothed base
        elif s.base_season == 1:
            summary[:, 0, 1] = 0.2
            summary[:, 1, -1] = 0.5 * (0.97**ahead).cumsum(0) / s.lag
        else:
            season = len(DECAYS) * s.seasons.index(s.base_season)
            prior[:, 1 + season + 1] = 0.5
            summary[:, 2 + season : 2 + season + 2, 2] = 0.4
        return prior

    def _solve(self, samples: Tensor | slice, summary_size: int, prior: Tensor, firmness: float = 1.0) -> Tensor:
        """Least squares, reweighted to least absolute error where that is the loss, shrunk towards `prior`."""
        size, basis = self.features.aligned_size + summary_size, self.basis[self.steps]
        x, y, squared = self.x[:, samples, :size].contiguous(), self.y[:, samples], self.squared[:, samples]
        weight = self.weight[:, samples]
        weight = weight * (self.rows * y.shape[1] / self.y.shape[1] / weight.sum().clamp(min=1e-9))
        y = y - (x @ prior[self.steps, :size, None])[..., 0]
        penalty = firmness * self.ridge * self.basis.mean(0).clamp(min=0.05).repeat_interleave(size).diag()
        residual, change = y, torch.zeros_like(prior)
        for _ in range(1 if squared.all() else _REWEIGHTINGS):
            weighted = (x * weight.where(squared, weight * 0.6 / residual.abs().clamp(min=0.15))[..., None]).mT
            gram = torch.einsum("ha,hb,hij->aibj", basis, basis, (weighted @ x).double()).reshape(penalty.shape)
            moments = (basis.T @ (weighted @ y[..., None])[..., 0].double()).flatten()
            # The second term keeps collinear features solvable, given the rounding of float32 sums.
            solution = torch.linalg.solve(gram + penalty + 1e-5 * gram.diag().diag(), moments)
            change[:, :size] = self.basis @ solution.view(-1, size)
            residual = y - (x @ change[self.steps, :size, None])[..., 0]
        return prior + change
