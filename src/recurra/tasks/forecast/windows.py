"""A panel as tensors, and its windows on the scales that a network reads."""

import numpy as np
import torch
from torch import Tensor

from recurra.data.series import Panel
from recurra.tasks.forecast.covariates import standardise
from recurra.tasks.forecast.observed import Columns as Columns
from recurra.tasks.forecast.observed import Observed
from recurra.tasks.forecast.observed import Windows as Windows
from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.spans import Origins


class Source(Observed):
    """A panel on the model's scales and device. Its rows are scaled once, however many windows then hold them."""

    xp = torch

    def __init__(self, panel: Panel, settings: Settings, device: torch.device) -> None:
        self.device = device
        self.encoded = np.column_stack([t.encode(v) for t, v in zip(settings.targets, panel.target.T, strict=True)])
        self._centres = self.tensor(np.array([target.centre for target in settings.targets], float))
        super().__init__(panel, settings)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(np.require(array, requirements=["C", "W"])).to(self.device, non_blocking=True)

    def windows(
        self, origins: Origins, count: int = 1, start: np.ndarray | None = None, stop: np.ndarray | None = None
    ) -> Windows:
        return anchored(super().windows(origins, count, start, stop), self._centres)

    def _numbers(self) -> list[np.ndarray]:
        past = standardise(self._with_linked(self.encoded), self.settings.past)
        return [self.encoded, past, self.future_numbers, standardise(self.panel.static.numbers, self.settings.static)]

    def _rows(self, table: Tensor, rows: Tensor) -> Tensor:
        return torch.embedding(table, rows)


def anchored(windows: Windows, centres: Tensor) -> Windows:
    """With the values less the anchor. A target's centre stands in for the anchor of a series with no value yet."""
    anchor = torch.where(windows.anchor.isnan(), centres[windows.target], windows.anchor)
    return windows._replace(anchor=anchor, values=(windows.values - anchor[:, None]).float())
