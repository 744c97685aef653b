"""From the network's outputs to a forecast and its quantiles, in the target's own units."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.targets import from_log_scale, to_log_scale

_LEAST_PROBABILITY = 1e-3


@dataclass
class Choice:
    """What held-out rows decided for one target."""

    band_factors: list[float]  # each band's width is multiplied by its factor
    network_share: float = 1.0  # of the network's correction that is used
    naive_season: int | None = None  # if set, this naive forecast replaces the model's


class Parts(NamedTuple):
    """The network's outputs, as arrays or tensors, on the model's scale. Each is (origins, horizon) unless stated."""

    scale: Any  # (origins,)
    linear: Any
    correction: Any
    shift: Any
    widths: Any  # (origins, horizon, 2, bands)


class Units:
    """For a batch of forecasts, each of its own `target` (origins,). No step branches on data, so all can be exported.

    `naive` (origins, horizon) is the forecast for the targets that chose one, in their own units.
    """

    def __init__(self, settings: Settings, choices: Sequence[Choice], target: Tensor) -> None:
        self.settings, self.choices, self.target = settings, choices, target

    def encode(self, values: Tensor) -> Tensor:
        return self._rescaled(to_log_scale, values)

    def decode(self, values: Tensor) -> Tensor:
        return self._rescaled(from_log_scale, values)

    def point(self, parts: Parts, naive: Tensor) -> Tensor:
        """The forecast on the model's scale."""
        point = parts.linear + self._own([choice.network_share for choice in self.choices], 2) * parts.correction
        return self._where(self._are_naive(), self.encode(naive), point)

    def shift(self, parts: Parts) -> Tensor:
        """A median is the middle of its bands already; a mean or a count is not."""
        apart = [target.power == 2 or target.kind == "count" for target in self.settings.targets]
        return self._where(apart, parts.shift, torch.zeros_like(parts.shift))

    def forecast(self, parts: Parts, naive: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
        """(origins, horizon), and the quantiles (origins, horizon, levels). `last` (origins,) is the last value."""
        point = self.point(parts, naive)
        quantiles = self.decode((point + self.shift(parts))[..., None] + self._offsets(parts.widths))
        point = self._where(self._are_naive(), naive, self.decode(point))
        # A later table may go below zero though the training table never did.
        unbounded = torch.full_like(last, -torch.inf)
        bounded = [target.kind != "real" for target in self.settings.targets]
        floor = self._where(bounded, unbounded.where(last < 0, 0), unbounded)[:, None]
        return self._in_range(point.maximum(floor), quantiles.maximum(floor[..., None]))

    def _offsets(self, widths: Tensor) -> Tensor:
        """From the middle to each quantile."""
        s = self.settings
        factors = torch.tensor([choice.band_factors for choice in self.choices], dtype=torch.float64)[self.target]
        bands = list(accumulate((widths * factors[:, None, None]).unbind(3), torch.maximum))
        middle, offsets = factors.new_zeros(*widths.shape[:2], 1), []
        for level in s.quantiles:
            if coverage := round(abs(2 * level - 1), 12):
                band = bands[s.coverages.index(coverage)]
                offsets.append(band[..., 1:] if level > 0.5 else -band[..., :1])
            else:
                offsets.append(middle)
        return torch.cat([middle[..., :0], *offsets], 2)

    def _in_range(self, point: Tensor, quantiles: Tensor) -> tuple[Tensor, Tensor]:
        """Keep to the values that the target can take, with the forecast inside its band."""
        targets, levels = self.settings.targets, torch.tensor(self.settings.quantiles, dtype=torch.float64)
        yes_or_no = [target.kind == "yes/no" for target in targets]
        point = self._where(yes_or_no, point.clamp(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY), point)
        centre = point[..., None]
        quantiles = self._where(yes_or_no, (centre > 1 - levels).double(), quantiles)
        quantiles = self._where([target.kind == "count" for target in targets], quantiles.round(), quantiles)
        # A mean may lie beyond any quantile, so only the outermost give way to it.
        is_median, place = self._own([target.power == 1 for target in targets], 3) > 0, torch.arange(len(levels))
        below = (is_median & (levels <= 0.5)) | ((place == 0) & (levels < 0.5))
        above = (is_median & (levels >= 0.5)) | ((place == len(levels) - 1) & (levels > 0.5))
        quantiles = torch.where(below, quantiles.minimum(centre), quantiles)
        return point, torch.where(above, quantiles.maximum(centre), quantiles)

    def _are_naive(self) -> list[bool]:
        return [bool(choice.naive_season) for choice in self.choices]

    def _rescaled(self, function: Any, values: Tensor) -> Tensor:
        units = [target.log_unit for target in self.settings.targets]
        if not any(units):
            return values
        rescaled = function(values, self._own([unit or 1.0 for unit in units], values.dim()), torch)
        return self._where([bool(unit) for unit in units], rescaled, values)

    def _own(self, by_target: Sequence[float], axes: int) -> Tensor:
        """Each forecast's entry of a table, shaped (origins, 1, ...)."""
        return torch.tensor(by_target, dtype=torch.float64).view(-1, *[1] * (axes - 1))[self.target]

    def _where(self, by_target: Sequence[bool], chosen: Tensor, other: Tensor) -> Tensor:
        if all(by_target) or not any(by_target):
            return chosen if by_target[0] else other
        return torch.where(self._own(by_target, other.dim()) > 0, chosen, other)
