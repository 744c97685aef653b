"""Batches of pairs of about equal length."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from recurra.tasks.seq2seq.encoding import Pairs

_MOST_GROWTH = 4  # of a batch's tokens over the average, which bounds the memory that the longest pairs take
_BLUR = 1.15


class Batching:
    """Most batches have exactly `size` pairs, which keeps the shapes of products few."""

    def __init__(self, pairs: Pairs, size: int) -> None:
        self.pairs = pairs
        self.mean_tokens = min(size, len(pairs)) * float(pairs.targets.lengths.mean())
        self._lengths = np.maximum(*(side.lengths / side.lengths.mean() for side in (pairs.sources, pairs.targets)))
        ascending, starts = np.sort(self._lengths), list[int]()
        for start in range(0, len(pairs), size):
            end = min(start + size, len(pairs))
            starts += range(start, end, math.ceil(size / math.ceil(ascending[end - 1] / _MOST_GROWTH)))
        self._spans = list(pairwise([*starts, len(pairs)]))

    def __len__(self) -> int:
        return len(self._spans)

    def epoch(
        self, rng: np.random.Generator, share: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> Iterator[Pairs]:
        """`share` picks this process's rows of each batch."""
        order = np.argsort(self._lengths * rng.uniform(1, _BLUR, len(self.pairs)))
        for index in rng.permutation(len(self)):
            yield self.pairs.take(share(order[slice(*self._spans[index])]))
