"""A fitted model: the network, what held-out rows decided about it, and forecasts in the target's own units."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recurra.data.series import Layout, Panel
from recurra.tasks.forecast.effects import Effect
from recurra.tasks.forecast.naive import naive_forecast
from recurra.tasks.forecast.network import BaseNetwork, Network
from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.spans import Origins
from recurra.tasks.forecast.targets import Target
from recurra.tasks.forecast.textbook import TextbookNetwork
from recurra.tasks.forecast.windows import Source

_CHUNK_CELLS = 2_000_000
_LEAST_PROBABILITY = 1e-3


@dataclass
class Choice:
    """What held-out rows decided for one target."""

    band_factors: list[float]  # each band's width is multiplied by its factor
    network_share: float = 1.0  # of the network's correction that is used
    naive_season: int | None = None  # if set, this naive forecast replaces the model's


class Parts(NamedTuple):
    """The network's outputs as arrays, on the model's scale. Shapes are (origins, horizon) unless stated."""

    scale: np.ndarray  # (origins,)
    linear: np.ndarray
    correction: np.ndarray
    shift: np.ndarray
    widths: np.ndarray  # (origins, horizon, 2, bands)


class Forecasts(NamedTuple):
    origins: Origins
    point: np.ndarray  # (origins, horizon)
    quantiles: np.ndarray  # (origins, horizon, levels)

    def take(self, index: np.ndarray) -> "Forecasts":
        return Forecasts(self.origins.take(index), self.point[index], self.quantiles[index])


class Model:
    def __init__(self, settings: Settings, layout: Layout, cell: Any, device: torch.device) -> None:
        self.settings, self.device = settings, device
        recipe = TextbookNetwork if settings.recipe == "textbook" else Network
        self.network: BaseNetwork = recipe(settings, layout, cell).to(device).eval()
        self.effects: list[Effect] = []
        self.choices = [Choice([1.0] * len(settings.coverages)) for _ in settings.targets]

    def source(self, panel: Panel) -> Source:
        source = Source(panel, self.settings, self.device)
        source.use_effects(self.effects)
        return source

    @torch.no_grad()
    def parts(self, source: Source, origins: Origins) -> Parts:
        s, chunks = self.settings, []
        size = max(_CHUNK_CELLS // (4 * s.lookback + s.steps * s.hidden_size + 32 * s.horizon), 1)
        for first in range(0, len(origins.row), size):
            windows = source.windows(origins.take(slice(first, first + size)))
            out = self.network(windows)
            linear = out.linear[:, 0] + windows.anchor[:, None]
            chunks.append([a.cpu().numpy() for a in (out.scale, linear, *(part[:, 0] for part in out[2:]))])
        return Parts(*(np.concatenate(part) for part in zip(*chunks, strict=True)))

    def point(self, source: Source, origins: Origins, parts: Parts) -> np.ndarray:
        """The forecast on the model's scale."""
        shares = np.array([choice.network_share for choice in self.choices])
        point = parts.linear + shares[origins.target, None] * parts.correction
        for index, (target, choice) in enumerate(zip(self.settings.targets, self.choices, strict=True)):
            if choice.naive_season:
                own = origins.target == index
                point[own] = target.encode(naive_forecast(source, origins.take(own), choice.naive_season))
        return point

    def forecast(self, source: Source, origins: Origins) -> Forecasts:
        parts = self.parts(source, origins)
        point = self.point(source, origins, parts)
        middle = point + self.shift(origins, parts)
        levels = np.array(self.settings.quantiles)
        quantiles = np.empty((*point.shape, len(levels)))
        for index, (target, choice) in enumerate(zip(self.settings.targets, self.choices, strict=True)):
            own = origins.target == index
            mine = origins.take(own)
            edges = target.decode(middle[own][..., None] + self._offsets(parts.widths[own], choice))
            value = (
                naive_forecast(source, mine, choice.naive_season) if choice.naive_season else target.decode(point[own])
            )
            # A later table may go below zero though the training table never did.
            floor = np.where((target.kind != "real") & (naive_forecast(source, mine, 1) >= 0), 0, -np.inf)
            point[own], quantiles[own] = _in_range(target, value, edges, levels, floor)
        return Forecasts(origins, point, quantiles)

    def shift(self, origins: Origins, parts: Parts) -> np.ndarray:
        """A median is the middle of its bands already; a mean or a count is not."""
        apart = np.array([target.power == 2 or target.kind == "count" for target in self.settings.targets])
        return parts.shift * apart[origins.target, None]

    def _offsets(self, widths: np.ndarray, choice: Choice) -> np.ndarray:
        """From the middle to each quantile."""
        widths = np.maximum.accumulate(widths * np.array(choice.band_factors), axis=-1)
        offsets = np.zeros((*widths.shape[:2], len(self.settings.quantiles)))
        for index, level in enumerate(self.settings.quantiles):
            if coverage := round(abs(2 * level - 1), 12):
                band = self.settings.coverages.index(coverage)
                offsets[..., index] = widths[:, :, 1, band] if level > 0.5 else -widths[:, :, 0, band]
        return offsets

    def to_state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        description = {
            "settings": self.settings.to_state(),
            "effects": [asdict(effect) for effect in self.effects],
            "choices": [asdict(choice) for choice in self.choices],
        }
        return description, self.network.state_dict()

    @classmethod
    def from_state(
        cls, state: dict[str, Any], weights: dict[str, Tensor], layout: Layout, cell: Any, device: torch.device
    ) -> "Model":
        model = cls(Settings.from_state(state["settings"]), layout, cell, device)
        model.network.load_state_dict(weights)
        model.effects = [Effect(**effect) for effect in state["effects"]]
        model.choices = [Choice(**choice) for choice in state["choices"]]
        return model


def _in_range(
    target: Target, point: np.ndarray, quantiles: np.ndarray, levels: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Keep to the values that the target can take, with the forecast inside its band."""
    point, quantiles = np.maximum(point, floor), np.maximum(quantiles, floor[..., None])
    if target.kind == "yes/no":
        point = point.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        quantiles = (point[..., None] > 1 - levels).astype(float)
    elif target.kind == "count":
        quantiles = quantiles.round()
    below, above = levels < 0.5, levels > 0.5
    if target.power == 1:
        quantiles[..., levels == 0.5] = point[..., None]
    else:  # a mean may lie beyond any quantile, so only the outermost give way
        below[1:], above[:-1] = False, False
    quantiles[..., below] = np.minimum(quantiles[..., below], point[..., None])
    quantiles[..., above] = np.maximum(quantiles[..., above], point[..., None])
    return point, quantiles
