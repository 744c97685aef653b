"""Decisions taken on held-out rows: how far to trust each part of the model, and how wide its bands are."""

from collections.abc import Sequence

import numpy as np

from recurra.tasks.forecast.examples import Examples
from recurra.tasks.forecast.model import Model, Parts
from recurra.tasks.forecast.naive import naive_forecast
from recurra.tasks.forecast.spans import Origins, ratio

NETWORK_SHARES = (0.5, 0.75, 1.0, 0.25, 0.0)  # in order of preference
_WIDER_OUT_OF_SAMPLE = 1.3  # the band factor before any evidence
_EVIDENCE_TO_WIDEN, _EVIDENCE_TO_NARROW = 1.5, 8.0  # in independent errors


class Sample:
    """Origins to judge forecasts on, with labels up to row `stop[series]`."""

    def __init__(self, examples: Examples, origins: Origins, stop: np.ndarray) -> None:
        self.examples, self.source, self.origins, self.stop = examples, examples.source, origins, stop
        self.horizon = self.source.settings.horizon
        self.labels = examples.labels(origins, stop, self.horizon)
        self.targets = len(examples.powers)
        self.points = self._by_target((~np.isnan(self.labels)).sum(1))
        # Forecasts whose horizons overlap err together, so they count as one piece of evidence.
        blocks = np.column_stack(
            [origins.target, origins.series, (stop[origins.series] - 2 - origins.row) // self.horizon]
        )
        unique, self.block = np.unique(blocks, axis=0, return_inverse=True)
        self.block_target = unique[:, 0]
        self.evidence = np.bincount(self.block_target, minlength=self.targets) * (self.points > 0)

    def errors(self, forecast: np.ndarray) -> np.ndarray:
        """The loss at each origin, summed over its horizon."""
        origins = self.origins
        error = np.abs(forecast - self.labels) / self.examples.units[origins.series, origins.target, None]
        return np.where(np.isnan(self.labels), 0, error ** self.examples.powers[origins.target, None]).sum(1)

    def loss(self, forecast: np.ndarray) -> np.ndarray:
        """The mean loss of each target; 0 where it has no labels."""
        return self._by_target(self.errors(forecast)) / self.points.clip(1)

    def naive(self, season: int) -> np.ndarray:
        forecast = naive_forecast(self.source, self.origins, season)
        for index, target in enumerate(self.source.settings.targets):
            own = self.origins.target == index
            forecast[own] = target.encode(forecast[own])
        return forecast

    def prefer(self, forecasts: Sequence[np.ndarray], caution: float) -> np.ndarray:
        """For each target, the index of the forecast to use. A later one must win by more on less evidence."""
        losses = np.stack([self.loss(forecast) for forecast in forecasts])
        margin = caution / np.sqrt(self.evidence.clip(1))
        chosen = np.zeros(self.targets, int)
        for index, loss in enumerate(losses):
            chosen[loss < losses[chosen, np.arange(self.targets)] * (1 - margin)] = index
        return chosen

    def advantage(self, forecast: np.ndarray, rival: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each target, the share of the rival's loss that the forecast saves, and that in standard errors."""
        saved = np.bincount(self.block, self.errors(rival) - self.errors(forecast))
        count, total, squares = (np.bincount(self.block_target, w, self.targets) for w in (None, saved, saved**2))
        variance = (squares - total**2 / count.clip(1)).clip(0) * count / (count - 1).clip(1)
        sureness = np.where(count >= 4, total / np.sqrt(variance + 1e-30), 0)
        return np.nan_to_num(ratio(total, self._by_target(self.errors(rival)))), sureness

    def _by_target(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.origins.target, values, self.targets)


def with_shares(parts: Parts) -> list[np.ndarray]:
    return [parts.linear + share * parts.correction for share in NETWORK_SHARES]


def choose_forecasts(
    model: Model, valid: Sample, parts: Parts, train: Sample, linear_on_train: np.ndarray, start: Model | None = None
) -> None:
    """Set each target's share of the network, or the naive forecast where the model shows no skill.

    What `start`, the model being fine-tuned, has chosen holds until these rows show better.
    """
    for choice, index in zip(model.choices, valid.prefer(with_shares(parts), caution=0.05), strict=True):
        choice.network_share = NETWORK_SHARES[index]
    if start:
        shares = np.array([[choice.network_share for choice in each.choices] for each in (start, model)])
        rivals = [parts.linear + own[valid.origins.target, None] * parts.correction for own in shares]
        for target, index in enumerate(valid.prefer(rivals, caution=0.3)):
            model.choices[target].network_share = float(shares[index, target])
    point = model.point(valid.source, valid.origins, parts)
    seasons = [1, model.settings.naive_season]
    on_train = np.stack([train.loss(train.naive(season)) for season in seasons])
    on_valid = np.stack([valid.loss(valid.naive(season)) for season in seasons])
    best = (on_train * train.evidence + on_valid * valid.evidence).argmin(0)
    rival = np.where(best[valid.origins.target, None] == 0, valid.naive(seasons[0]), valid.naive(seasons[1]))
    gain, sureness = valid.advantage(point, rival)
    # A few held-out rows prove little either way. A large gain by the few linear weights on training rows does,
    # as does a season that forecasts better than the last value.
    by_chance = 0.04 + 0.35 / np.sqrt(train.evidence.clip(1))
    patterned = train.loss(linear_on_train) < (1 - by_chance) * on_train.min(0)
    patterned |= model.settings.base_season > 1
    if start:
        patterned |= [choice.naive_season is None for choice in start.choices]
    skilled = ((gain > 0.01) & (sureness > 2)) | (gain > 0.25) | (patterned & (sureness > -2))
    skilled |= np.array([target.kind == "yes/no" for target in model.settings.targets])  # 0 or 1 is no probability
    exact = (on_train + on_valid).min(0) == 0
    for choice, keep, index in zip(model.choices, skilled & ~exact, best, strict=True):
        choice.naive_season = None if keep else seasons[index]


def calibrate(model: Model, held_out: Sequence[tuple[Sample, Parts]], start: Model | None = None) -> None:
    """Scale each band to cover its share of the held-out values. On little evidence it stays near that of `start`."""
    needs, targets = [], []
    for sample, parts in held_out:
        origins = sample.origins
        labels = sample.examples.labels(origins, sample.stop, sample.horizon, dithered=True)
        miss = (labels - model.point(sample.source, origins, parts) - model.shift(origins, parts))[..., None]
        need = np.abs(miss) / np.where(miss > 0, parts.widths[:, :, 1], parts.widths[:, :, 0]).clip(1e-30)
        needs.append(need[~np.isnan(labels)])
        targets.append(np.broadcast_to(origins.target[:, None], labels.shape)[~np.isnan(labels)])
    need, target = np.concatenate(needs), np.concatenate(targets)
    evidence = sum(sample.evidence for sample, _ in held_out) * model.settings.horizon**0.25
    for index, (choice, count) in enumerate(zip(model.choices, np.asarray(evidence), strict=True)):
        own = need[target == index]
        found = [np.quantile(own[:, band], c) if len(own) else 1 for band, c in enumerate(model.settings.coverages)]
        usual = np.array(start.choices[index].band_factors).clip(1e-3) if start else _WIDER_OUT_OF_SAMPLE
        relative = np.array(found) / usual
        trust = count / (count + np.where(relative > 1, _EVIDENCE_TO_WIDEN, _EVIDENCE_TO_NARROW))
        choice.band_factors = (usual * relative**trust).tolist()
