"""A fitted model: the network, what held-out rows decided about it, and forecasts in the target's own units."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recurra.data.series import Layout, Panel
from recurra.tasks.forecast.effects import Effect
from recurra.tasks.forecast.naive import chosen_naive, last_value
from recurra.tasks.forecast.network import BaseNetwork, Network
from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.spans import Forecasts, Origins
from recurra.tasks.forecast.textbook import TextbookNetwork
from recurra.tasks.forecast.units import Choice, Parts, Units
from recurra.tasks.forecast.windows import Source, Windows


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
        chunks = [
            [part.cpu().numpy() for part in parts_of(self.network, source.windows(chunk))]
            for chunk in source.chunks(origins)
        ]
        return Parts(*(np.concatenate(part) for part in zip(*chunks, strict=True)))

    def point(self, source: Source, origins: Origins, parts: Parts) -> np.ndarray:
        """The forecast on the model's scale."""
        return self._units(origins).point(_tensors(parts), self._naive(source, origins)).numpy()

    def shift(self, origins: Origins, parts: Parts) -> np.ndarray:
        """From the forecast to the middle of its bands."""
        return self._units(origins).shift(_tensors(parts)).numpy()

    def forecast(self, source: Source, origins: Origins) -> Forecasts:
        parts, last = _tensors(self.parts(source, origins)), torch.from_numpy(last_value(source, origins))
        point, quantiles = self._units(origins).forecast(parts, self._naive(source, origins), last)
        return Forecasts(origins, point.numpy(), quantiles.numpy())

    def _units(self, origins: Origins) -> Units:
        return Units(self.settings, self.choices, torch.tensor(origins.target))

    def _naive(self, source: Source, origins: Origins) -> Tensor:
        return torch.from_numpy(chosen_naive(source, origins, [choice.naive_season for choice in self.choices]))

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


def parts_of(network: BaseNetwork, windows: Windows) -> Parts:
    """The outputs at each window's first origin, as tensors."""
    out = network(windows)
    return Parts(out.scale, out.linear[:, 0] + windows.anchor[:, None], *(part[:, 0] for part in out[2:]))


def _tensors(parts: Parts) -> Parts:
    return Parts(*map(torch.from_numpy, parts))
