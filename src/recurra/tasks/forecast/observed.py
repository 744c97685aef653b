"""The windows of a panel that a forecast may read. They are cut the same way from arrays and from tensors."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from recurra.data.series import Panel
from recurra.tasks.forecast.covariates import calendar_features, standardise
from recurra.tasks.forecast.effects import Effect
from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.spans import Origins, last_seen

Array = Any  # NumPy's or torch's
_CHUNK_CELLS = 2_000_000


class Columns(NamedTuple):
    numbers: Array  # (..., numeric columns), NaN where missing
    codes: Array  # (..., categorical columns), 0 where missing or new


class Windows(NamedTuple):
    """All that a network may know. A window ends at its last origin; `recent` is the part that the cell reads.

    `Observed` gives them in the table's own units. A network takes them as `Source` gives them: on the model's scales,
    with the values less the anchor.
    """

    target: Array  # (batch,) which target this is
    anchor: Array  # (batch,) float64: the last value seen at the first origin
    values: Array  # (batch, window), NaN where missing
    effect: Array | None  # (batch, window + horizon) of known-future covariates, less that at the anchor
    past: Columns  # (batch, recent, ...)
    future: Columns  # (batch, recent + horizon, ...)
    calendar: Array  # (batch, recent + horizon, features)
    static: Columns  # (batch, ...)


class Observed:
    """A panel in its own units. Each target of each series is a sequence of its own."""

    xp: Any = np

    def __init__(self, panel: Panel, settings: Settings) -> None:
        self.panel, self.settings = panel, settings
        self.last_seen = last_seen(panel)
        self.future_numbers = standardise(panel.future.numbers, settings.future)
        values, *numbers = map(self.tensor, self._numbers())
        self._values = values
        self._past, self._future, self._static = (
            Columns(own, self.tensor(role.codes))
            for own, role in zip(numbers, (panel.past, panel.future, panel.static), strict=True)
        )
        self._effect: Array | None = None
        # One row for each step of the calendar, shared by all series unless they lie far apart in time.
        first, stop = int(panel.first_steps.min()), int((panel.first_steps + np.diff(panel.offsets)).max())
        shared = stop - first <= panel.offsets[-1]
        steps = np.arange(1) if not settings.waves else np.arange(first, stop) if shared else panel.steps()
        self._calendar = self.tensor(calendar_features(panel, steps, settings.waves))
        self._calendar_shift = (panel.first_steps - first - panel.offsets[:-1]) * shared

    def tensor(self, array: np.ndarray) -> Array:
        return np.ascontiguousarray(array)

    def use_effects(self, effects: list[Effect]) -> None:
        columns = [effect(self.future_numbers, self.panel.future.codes) for effect in effects]
        self._effect = self.tensor(np.column_stack(columns)) if columns else None

    def chunks(self, origins: Origins) -> Iterator[Origins]:
        """As many origins at a time as a network should read at once."""
        s = self.settings
        size = max(_CHUNK_CELLS // (4 * s.lookback + s.steps * s.hidden_size + 32 * s.horizon), 1)
        return (origins.take(slice(first, first + size)) for first in range(0, len(origins.row), size))

    def windows(
        self, origins: Origins, count: int = 1, start: np.ndarray | None = None, stop: np.ndarray | None = None
    ) -> Windows:
        """Windows with `count` origins each, the first at `origins`, that show history from rows `start:stop` only."""
        settings, offsets, where = self.settings, self.panel.offsets, self.xp.where
        length = settings.lookback + (count - 1) * settings.patch
        recent = settings.lookback - settings.steps * settings.patch
        seen = self.last_seen[origins.row, origins.target]
        # With no value so far, the origin's own is missing too.
        anchor_cells = self.tensor(np.where(seen < 0, origins.row, seen) * len(settings.targets) + origins.target)
        series, target = self.tensor(origins.series), self.tensor(origins.target)
        ahead = self.tensor(np.arange(length + settings.horizon) + 1 - settings.lookback)
        rows = self.tensor(origins.row)[:, None] + ahead
        begun = rows >= self.tensor(offsets[origins.series] if start is None else start)[:, None]
        in_history = begun[:, :length] & (
            rows[:, :length] < self.tensor(origins.row + 1 if stop is None else stop)[:, None]
        )
        in_series = begun & (rows < self.tensor(offsets[origins.series + 1])[:, None])
        rows = rows.clip(0, len(self._values) - 1)
        cells = rows * len(settings.targets) + target[:, None]
        effect = None
        if self._effect is not None:
            effect = (self._effect.take(cells) - self._effect.take(anchor_cells)[:, None]) * in_series
        steps = rows[:, recent:] + self.tensor(self._calendar_shift[origins.series])[:, None]
        return Windows(
            target=target,
            anchor=self._values.take(anchor_cells),
            values=where(in_history, self._values.take(cells[:, :length]), np.nan),
            effect=effect,
            past=self._read(self._past, rows[:, recent:length], in_history[:, recent:, None]),
            future=self._read(self._future, rows[:, recent:], in_series[:, recent:, None]),
            calendar=self._rows(self._calendar, steps.clip(0, len(self._calendar) - 1)) * in_series[:, recent:, None],
            static=Columns(self._static.numbers[series], self._static.codes[series]),
        )

    def _numbers(self) -> list[np.ndarray]:
        """The targets, and the past, future and static covariates."""
        panel = self.panel
        return [panel.target, self._with_linked(panel.target), panel.future.numbers, panel.static.numbers]

    def _with_linked(self, targets: np.ndarray) -> np.ndarray:
        past = self.panel.past.numbers
        return np.hstack([past, targets]) if len(self.settings.past) > past.shape[1] else past

    def _rows(self, table: Array, rows: Array) -> Array:
        return table.take(rows, axis=0)

    def _read(self, columns: Columns, rows: Array, readable: Array) -> Columns:
        numbers, codes = (self._rows(table, rows) for table in columns)
        return Columns(self.xp.where(readable, numbers, np.nan), codes * readable)
