"""Rows of different lengths in one array, and their padded batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from recurra.jit import compiled

_BLOCK_ITEMS = 1 << 17


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: np.ndarray  # (items, ...)
    offsets: np.ndarray  # (rows + 1,)

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: Sequence[int] | np.ndarray) -> "Ragged":
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def with_values(self, values: np.ndarray) -> "Ragged":
        return Ragged(values, self.offsets)

    def take(self, rows: np.ndarray, max_length: int | None = None) -> "Ragged":
        """The given rows in the given order, each cut to its first `max_length` items."""
        lengths = self.lengths[rows].clip(max=max_length)
        taken = Ragged.from_lengths(np.empty((lengths.sum(), *self.values.shape[1:]), self.values.dtype), lengths)
        _copy_rows(self.values, self.offsets[:-1][rows], taken.values, taken.offsets)
        return taken

    def blocks(self) -> Iterator[tuple[int, "Ragged"]]:
        """Runs of whole rows that fit the processor's cache, each with the place of its first item."""
        firsts = np.r_[0, np.searchsorted(self.offsets, range(0, len(self.values), _BLOCK_ITEMS)), len(self)]
        for first, last in pairwise(np.unique(firsts).tolist()):
            start, stop = self.offsets[first], self.offsets[last]
            yield start, Ragged(self.values[start:stop], self.offsets[first : last + 1] - start)

    def keep(self, kept: np.ndarray) -> "Ragged":
        """Only the items where `kept`, shaped (items,), is true."""
        return Ragged(self.values[kept], np.concatenate([[0], np.cumsum(kept)])[self.offsets])

    def padded(self) -> np.ndarray:
        """(rows, longest, ...), zero past each row's end, and at least one step wide."""
        steps = self.lengths.max(initial=1)
        block = np.zeros((len(self), steps, *self.values.shape[1:]), self.values.dtype)
        block[np.arange(steps) < self.lengths[:, None]] = self.values
        return block


def training_batches(lengths: np.ndarray, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """One epoch of row numbers: batches of about equal length, with other members and another order each time."""
    # Length often tells the label, and batches of one label train badly, so the sort is blurred.
    order = np.argsort(np.log1p(lengths) + rng.uniform(0, 0.3, len(lengths)))
    batches = np.array_split(order, -(-len(order) // batch_size))
    return [batches[index] for index in rng.permutation(len(batches))]


def scoring_batches(lengths: np.ndarray, max_items: int) -> list[np.ndarray]:
    """Row numbers, longest first, in batches that hold at most `max_items` once padded (or else a single row)."""
    order = np.argsort(-lengths, kind="stable")
    batches, start = [], 0
    while start < len(order):
        rows = max(1, max_items // max(1, int(lengths[order[start]])))
        batches.append(order[start : start + rows])
        start += rows
    return batches


@compiled()
def _copy_rows(values: np.ndarray, starts: np.ndarray, copies: np.ndarray, offsets: np.ndarray) -> None:
    for row, start in enumerate(starts):
        source, copy = values[start:], copies[offsets[row] : offsets[row + 1]]
        for at in range(len(copy)):
            copy[at] = source[at]
