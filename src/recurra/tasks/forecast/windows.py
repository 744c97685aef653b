"""A panel as tensors, and the windows of it that a network reads."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recurra.data.series import Panel
from recurra.tasks.forecast.covariates import calendar_features, standardise
from recurra.tasks.forecast.effects import Effect
from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.spans import Origins, last_seen


class Columns(NamedTuple):
    numbers: Tensor  # (..., numeric columns), standardised, NaN where missing
    codes: Tensor  # (..., categorical columns), 0 where missing or new

    def take(self, index: Tensor, readable: Tensor) -> "Columns":
        hidden = ~readable[..., None]
        return Columns(self.numbers[index].masked_fill(hidden, torch.nan), self.codes[index].masked_fill(hidden, 0))


class Windows(NamedTuple):
    """All that a network may know. A window ends at its last origin; `recent` is the part that the cell reads."""

    target: Tensor  # (batch,) which target this is
    anchor: Tensor  # (batch,) float64: the last value seen at the first origin, on the model's scale
    values: Tensor  # (batch, window) less the anchor, NaN where missing
    effect: Tensor | None  # (batch, window + horizon) of known-future covariates, less that at the anchor
    past: Columns  # (batch, recent, ...)
    future: Columns  # (batch, recent + horizon, ...)
    calendar: Tensor  # (batch, recent + horizon, features)
    static: Columns  # (batch, ...)


class Source:
    """A panel on the model's scales and device. Each target of each series is a sequence of its own."""

    def __init__(self, panel: Panel, settings: Settings, device: torch.device) -> None:
        self.panel, self.settings, self.device = panel, settings, device
        self.encoded = np.column_stack([t.encode(v) for t, v in zip(settings.targets, panel.target.T, strict=True)])
        self.last_seen = last_seen(panel)
        past = panel.past.numbers
        if len(settings.past) > past.shape[1]:
            past = np.hstack([past, self.encoded])
        self.future_numbers = standardise(panel.future.numbers, settings.future)
        self._values = self.tensor(self.encoded)
        self._past = Columns(self.tensor(standardise(past, settings.past)), self.tensor(panel.past.codes))
        self._future = Columns(self.tensor(self.future_numbers), self.tensor(panel.future.codes))
        static = standardise(panel.static.numbers, settings.static)
        self._static = Columns(self.tensor(static), self.tensor(panel.static.codes))
        self._effect: Tensor | None = None
        # One row for each step of the calendar, shared by all series.
        first, stop = panel.first_steps.min(), (panel.first_steps + np.diff(panel.offsets)).max()
        steps = np.arange(first, stop) if settings.waves else np.arange(1)
        self._calendar = self.tensor(calendar_features(panel, steps, settings.waves))
        self._calendar_shift = panel.first_steps - first - panel.offsets[:-1]
        self._centres = np.array([target.centre for target in settings.targets])

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(np.require(array, requirements=["C", "W"]), device=self.device)

    def use_effects(self, effects: list[Effect]) -> None:
        columns = [effect(self.future_numbers, self.panel.future.codes) for effect in effects]
        self._effect = self.tensor(np.column_stack(columns)) if columns else None

    def windows(
        self, origins: Origins, count: int = 1, start: np.ndarray | None = None, stop: np.ndarray | None = None
    ) -> Windows:
        """Windows with `count` origins each, the first at `origins`, that show history from rows `start:stop` only."""
        settings, offsets = self.settings, self.panel.offsets
        length = settings.lookback + (count - 1) * settings.patch
        recent = settings.lookback - settings.steps * settings.patch
        seen = self.last_seen[origins.row, origins.target]
        anchor = self.tensor(np.where(seen < 0, self._centres[origins.target], self.encoded[seen, origins.target]))
        series, target = self.tensor(origins.series), self.tensor(origins.target)[:, None]
        ahead = torch.arange(
            1 - settings.lookback, 1 - settings.lookback + length + settings.horizon, device=self.device
        )
        rows = self.tensor(origins.row)[:, None] + ahead
        begun = rows >= self.tensor(offsets[origins.series] if start is None else start)[:, None]
        in_history = begun[:, :length] & (
            rows[:, :length] < self.tensor(origins.row + 1 if stop is None else stop)[:, None]
        )
        in_series = begun & (rows < self.tensor(offsets[origins.series + 1])[:, None])
        rows = rows.clamp_(0, len(self._values) - 1)
        cells = rows * len(settings.targets) + target
        values = (self._values.take(cells[:, :length]) - anchor[:, None]).float().masked_fill_(~in_history, torch.nan)
        effect = None
        if self._effect is not None:
            at_anchor = self._effect[self.tensor(np.where(seen < 0, origins.row, seen))[:, None], target]
            effect = (self._effect.take(cells) - at_anchor) * in_series
        steps = rows[:, recent:] + self.tensor(self._calendar_shift[origins.series])[:, None]
        return Windows(
            target=target[:, 0],
            anchor=anchor,
            values=values,
            effect=effect,
            past=self._past.take(rows[:, recent:length], in_history[:, recent:]),
            future=self._future.take(rows[:, recent:], in_series[:, recent:]),
            calendar=torch.embedding(self._calendar, steps.clamp_(0, len(self._calendar) - 1))
            * in_series[:, recent:, None],
            static=Columns(self._static.numbers[series], self._static.codes[series]),
        )
