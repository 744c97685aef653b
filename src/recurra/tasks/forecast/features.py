"""From a window to what the model reads: naive forecasts to blend, and summaries of the recent past.

Nothing here is learnt. All is in units of the window's own typical change, measured up to its first origin, and
nothing that belongs to an origin depends on a later row of the target.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.windows import Windows

DECAYS = (1e-4, 0.6, 0.92)  # a season: the last one, the mean of a few, the mean of many
SPANS = 4  # each recent signal is averaged over this many lengths of time
_SOFT_LIMIT = 8.0
_MOST_LINEAR_COVARIATES = 32
_EFFECT_PRIOR = 8.0  # evidence needed to move a series' response to covariates away from the common one


class Features(NamedTuple):
    scale: Tensor  # (batch,) the unit of all below
    base: Tensor  # (batch, origins, horizon) the naive forecast to correct
    aligned: Tensor  # (batch, origins, horizon, n) other forecasts of the same step, less the base
    summary: Tensor  # (batch, origins, n) the target's own, then the covariates', then the absolute level's
    signals: Tensor  # (batch, n, recent) for the cell, row by row
    context: Tensor  # (batch, recurrent steps, n) for the cell, once a step


class _Rows(NamedTuple):
    """A window in its own scale. The cell reads the rows from `first` on, `recent` of them before the first origin."""

    first: int
    recent: int
    filled: Tensor  # (batch, window), 0 where missing
    seen: Tensor  # (batch, window)
    now: Tensor  # this and the rest are (batch, rows from `first`)
    now_seen: Tensor
    carried: Tensor  # the latest value seen
    change: Tensor  # NaN where unknown


class FeatureMaker(nn.Module):
    constants: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        seasons = len(settings.seasons)
        self.linear_covariates = len(settings.past) if len(settings.past) <= _MOST_LINEAR_COVARIATES else 0
        self.yearly = settings.waves[-1:] == [("year", 1)]
        self.aligned_size = len(DECAYS) * seasons + 3
        self.own_size = SPANS * (2 + len(DECAYS) * seasons)
        self.relative_size = self.own_size + (SPANS - 1) * self.linear_covariates
        self.summary_size = self.relative_size + self.linear_covariates + 2 + 2 * self.yearly
        self.signal_size, self.context_size = 3 + 2 * seasons, 4
        constants = [
            # A window with no change says little about a count, and all there is to say about a measurement.
            (
                t.centre,
                t.spread,
                t.typical_change,
                t.power,
                0.1 if t.kind in ("count", "yes/no") else 1e-4,
                bool(t.log_unit),
            )
            for t in settings.targets
        ]
        self.register_buffer("constants", torch.tensor(constants, dtype=torch.float64), persistent=False)

    def forward(self, windows: Windows) -> Features:
        s = self.settings
        constants = self.constants[windows.target]
        _, spread, typical, power, flat_share, is_log = constants.float().T[..., None]  # each (batch, 1)
        values, effect, scale = self._less_effect(windows, is_log, typical, power, flat_share)
        rows = self._rows(values / scale)
        ends = slice(rows.recent - 1, None, s.patch)  # the origins, among the recent rows
        last = rows.carried[:, ends, None].expand(-1, -1, s.horizon)
        forecasts, signals, weights = self._naive(rows, last)

        averaging = _averaging(rows.recent, s.patch, last.shape[1], s.seasons[0] if s.seasons else 8, values.device)
        own = _averages(torch.cat(signals, 1), torch.cat(weights, 1), averaging)
        means = (own[:, :, 0] - last[..., :1]) * (rows.now_seen @ averaging > 0).unflatten(1, (-1, SPANS))
        own = torch.cat([means[:, :, None], own[:, :, 1:]], 2)
        if s.base_season == 1:
            base, smooth = last, last + means[..., -1:]
        else:
            base, _, smooth = forecasts[1 + s.seasons.index(s.base_season)].unbind(1)
        effect_ahead = (effect[:, s.lookback :] / scale).unfold(1, s.horizon, s.patch)
        effect_now = effect[:, rows.first : values.shape[1]] / scale @ (averaging / averaging.sum(0))
        # The last two have no limit, so that an outlier in the base, or a large effect, can be undone in full.
        unlimited = torch.stack([smooth - base, effect_ahead - effect_now[:, SPANS - 1 :: SPANS, None]], 1)
        aligned = torch.cat([_limit(torch.cat(forecasts, 1) - base[:, None]), unlimited], 1).permute(0, 2, 3, 1)

        level = (((windows.anchor - constants[:, 0]).float()[:, None] + rows.carried * scale) / spread).clamp(-3, 3)
        summary = self._summary(windows, own, level, ends, averaging)
        for_cell = self._for_cell(rows, signals, level, scale / typical)
        return Features(scale[:, 0], base + effect_ahead, aligned.contiguous(), summary, *for_cell)

    def _less_effect(self, windows: Windows, is_log: Tensor, *constants: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The values without the effect of known-future covariates, that effect, and the scale of what is left."""
        values, effect, s = windows.values, windows.effect, self.settings
        if effect is None:
            return values, values.new_zeros(len(values), values.shape[1] + s.horizon), self._scale(values, *constants)
        if s.several_series:
            scale = self._scale(values, *constants)
            effect = self._own_effect(values / scale, effect / scale.where(is_log > 0, 1)) * scale
        values = values - effect[:, : values.shape[1]]
        return values, effect, self._scale(values, *constants)

    def _rows(self, values: Tensor) -> _Rows:
        recent = self.settings.steps * self.settings.patch
        first = self.settings.lookback - recent
        filled, seen = values.nan_to_num(), 1 - values.isnan().float()
        now, now_seen = filled[:, first:], seen[:, first:]
        latest = (now_seen * torch.arange(1, now.shape[1] + 1, device=now.device)).cummax(1).values.long()
        change = pad(values.diff(dim=1), (1, 0), value=torch.nan)[:, first:]
        return _Rows(first, recent, filled, seen, now, now_seen, pad(now, (1, 0)).gather(1, latest), change)

    def _naive(self, rows: _Rows, last: Tensor) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """The naive forecasts; the value, its change and its distance from each season; and where those are known."""
        s, now, now_seen = self.settings, rows.now[:, None], rows.now_seen[:, None]
        signals = [now, rows.change.nan_to_num()[:, None] * s.lag]
        weights = [now_seen, 1 - rows.change.isnan().float()[:, None]]
        forecasts, both = [last[:, None]], torch.stack([rows.filled, rows.seen])
        for season in s.seasons:
            profile, known = _profiles(both, season, rows.first)
            ahead = _same_phase(season, s.horizon, rows.recent, s.patch, last.shape[1], now.device)
            forecasts.append(profile.where(known, torch.nan)[:, :, ahead])
            forecasts[-1] = forecasts[-1].where(~forecasts[-1].isnan(), forecasts[-2])
            weights.append(known[..., :-season] * now_seen)
            signals.append((now - profile[..., :-season]) * weights[-1])
        return forecasts, signals, weights

    def _summary(self, windows: Windows, own: Tensor, level: Tensor, ends: slice, averaging: Tensor) -> Tensor:
        at_origins = level[:, ends, None]
        absolute = [at_origins, torch.ones_like(at_origins)]
        absolute += [windows.calendar[:, : level.shape[1]][:, ends, -2:]] * self.yearly
        past = windows.past.numbers[..., : self.linear_covariates].mT.contiguous()
        past = _averages(past.nan_to_num(), 1 - past.isnan().float(), averaging)
        relative = [_limit(own).flatten(2), 3 * (past[..., 1:] - past[..., :1]).flatten(2)]
        return torch.cat([*relative, past[..., 0], *absolute], 2)

    def _for_cell(self, rows: _Rows, signals: list[Tensor], level: Tensor, unrest: Tensor) -> tuple[Tensor, Tensor]:
        """The signals and the context. `unrest` is the window's scale over the target's usual one."""
        s, recent = self.settings, rows.recent
        count = rows.now_seen[:, :recent].sum(1, keepdim=True).clamp(min=1)
        centred = (rows.now - rows.now[:, :recent].sum(1, keepdim=True) / count) * rows.now_seen
        swing = (centred[:, :recent].abs().sum(1, keepdim=True) / count).clamp(min=0.3)
        by_row = [(centred / swing)[:, None], signals[1] / s.lag, 1 - rows.now_seen[:, None]]
        by_row += [seasonal[:, ::2] for seasonal in signals[2:]]
        history = rows.seen[:, : s.lookback].mean(1, keepdim=True)
        step_ends = level[:, s.patch - 1 :: s.patch]
        context = torch.broadcast_tensors(step_ends, swing.log(), unrest.log().clamp(-6, 6) / 2, history)
        return squash(torch.cat(by_row, 1)), torch.stack(context, 2)

    def _scale(self, values: Tensor, typical: Tensor, power: Tensor, flat_share: Tensor) -> Tensor:
        """The typical change up to the first origin. Shape (batch, 1)."""
        s = self.settings
        rows = max(s.steps * s.patch + s.lag, 14 * s.base_season, 96)
        values = values[:, max(s.lookback - rows, 0) : s.lookback]
        change = (values[:, s.lag :] - values[:, : -s.lag]).abs()
        scale = change.nanmean(1, keepdim=True).where(power == 1, change.square().nanmean(1, keepdim=True).sqrt())
        swing = values.abs().nanmean(1, keepdim=True)
        too_short = (~change.isnan()).sum(1, keepdim=True) < min(4, change.shape[1])
        scale = torch.where(too_short, swing.where(swing > 0, typical), scale.maximum(1e-4 * swing))
        return scale.where(scale > 0, flat_share * typical)

    def _own_effect(self, values: Tensor, effect: Tensor) -> Tensor:
        """The common effect, times how strongly this series answered it up to the first origin."""
        lag, stop = self.settings.base_season, self.settings.lookback
        change = values[:, lag:stop] - values[:, : stop - lag]
        expected = (effect[:, lag:stop] - effect[:, : stop - lag]) * ~change.isnan()
        agreement = (change.nan_to_num() * expected).sum(1, keepdim=True)
        return effect * (agreement + _EFFECT_PRIOR) / (expected.square().sum(1, keepdim=True) + _EFFECT_PRIOR)


def squash(x: Tensor) -> Tensor:
    """Linear near zero and logarithmic far from it."""
    return (x.abs() / 2).log1p().copysign(x) * 2


def _limit(x: Tensor) -> Tensor:
    return (x / _SOFT_LIMIT).tanh() * _SOFT_LIMIT


def _profiles(both: Tensor, season: int, first: int) -> tuple[Tensor, Tensor]:
    """Decaying means over each row and the rows whole seasons before it, and where there were any.

    `both` is (2, batch, rows): values and their mask. The results are (batch, decays, rows from `first - season`).
    """
    length = both.shape[2]
    skipped = max(-(-first // season) - 1, 0)
    left = (skipped + 1) * season - first
    cycles = pad(both, (left, -(left + length) % season)).unflatten(2, (-1, season))
    sums = _decay_matrix(cycles.shape[2], skipped, both.device) @ cycles
    total, weight = sums.view(2, both.shape[1], len(DECAYS), -1)[..., : length - first + season]
    return total / weight.clamp(min=1e-20), weight > 0


def _averages(signals: Tensor, weights: Tensor, averaging: Tensor) -> Tensor:
    """(batch, signals, recent) to (batch, origins, signals, SPANS)."""
    means = (signals @ averaging) / (weights @ averaging).clamp(min=1e-20)
    return means.unflatten(2, (averaging.shape[1] // SPANS, SPANS)).transpose(1, 2)


def _powers(decay: Tensor, age: Tensor) -> Tensor:
    weights = decay ** age.clamp(min=0) * (age >= 0)
    return weights.where(weights > 1e-13, 0)  # denormal products are slow


@lru_cache(maxsize=32)
def _decay_matrix(cycles: int, skipped: int, device: torch.device) -> Tensor:
    age = torch.arange(skipped, cycles)[:, None] - torch.arange(cycles)
    return _powers(torch.tensor(DECAYS)[:, None, None], age).flatten(0, 1).to(device)


@lru_cache(maxsize=32)
def _averaging(recent: int, patch: int, origins: int, season: int, device: torch.device) -> Tensor:
    """Weights of the rows in each origin's means. Shape (rows, origins * SPANS)."""
    age = (recent - 1 + patch * torch.arange(origins) - torch.arange(recent + (origins - 1) * patch)[:, None])[
        ..., None
    ]
    decay = (-1 / torch.tensor([0.1, min(3, season / 2), season, 4 * season])).exp()
    return (_powers(decay, age) * (age < recent)).flatten(1).to(device)


@lru_cache(maxsize=32)
def _same_phase(season: int, horizon: int, recent: int, patch: int, origins: int, device: torch.device) -> Tensor:
    """For each origin and step ahead, the latest column of a profile in the same phase."""
    return (recent + patch * torch.arange(origins)[:, None] + torch.arange(horizon) % season).to(device)
