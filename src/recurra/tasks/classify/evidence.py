"""What a token's n-grams say about the class, counted from the training texts.

A training text is left out of the counts that it sees. The network therefore meets them as it will on new text, and
learns how far to trust them in context.
"""

import numpy as np
from numba import njit

from recurra.data.text.ragged import Ragged


class Evidence:
    """`counts`, shaped (n-grams, classes + 1), holds the texts of each class that have an n-gram, then their total.

    An n-gram in fewer than `min_texts` says nothing. `smoothing` is a number of imagined texts with the usual classes.
    """

    def __init__(self, counts: np.ndarray, min_texts: int, smoothing: float) -> None:
        self.counts, self.min_texts, self.smoothing = counts, min_texts, smoothing
        totals = np.einsum("gc->c", counts, dtype=np.float64) + 1
        self._per_imagined_text = (totals[-1] / totals[:-1] / smoothing).astype(np.float32)

    def features(self, ngrams: Ragged, rows: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
        """(rows, steps, patterns * (classes + 1)): how much likelier each class is than usual, and on how many texts.

        `own`, shaped (rows, classes + 1), is what these texts themselves put into the counts.
        """
        width = self.counts.shape[1]
        own = np.zeros((len(rows), width), np.float32) if own is None else own
        ratios = np.ones((len(rows), ngrams.lengths[rows].max(initial=1), ngrams.values.shape[1], width), np.float32)
        # Among many classes, most never meet a given n-gram. A floor keeps their tiny ratios from drowning the rest.
        floor = min(1.0, max(0, width - 3) / 24)
        prior = self._per_imagined_text, np.float32(1 / self.smoothing), np.float32(floor / (1 + floor))
        _fill_ratios(ngrams.values.T, ngrams.offsets, rows, self.counts, own, *prior, self.min_texts, ratios)
        return np.log(ratios, out=ratios).reshape(*ratios.shape[:2], -1)


def contributions(memberships: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """(texts, classes + 1). Copies of a text count once, with their mean label: else each would betray the others."""
    sums = np.zeros((copies.max() + 1, memberships.shape[1] + 1), np.float32)
    np.add.at(sums, copies, np.hstack([memberships, np.ones_like(memberships[:, :1])]))
    return (sums / sums[:, -1:].clip(min=1))[copies]


def add_counts(counts: np.ndarray, ngrams: Ragged, rows: np.ndarray, own: np.ndarray) -> None:
    _add_counts(ngrams.values.T, ngrams.offsets, rows, own, counts)
    counts[0] = 0  # the number of unknown and repeated n-grams


@njit(cache=True, nogil=True)
def _add_counts(ngrams: np.ndarray, offsets: np.ndarray, rows: np.ndarray, own: np.ndarray, counts: np.ndarray) -> None:
    for row in rows:
        for column in np.flatnonzero(own[row]):
            amount = own[row, column]
            for pattern in range(len(ngrams)):
                for ngram in ngrams[pattern, offsets[row] : offsets[row + 1]]:
                    counts[ngram, column] += amount


@njit(cache=True, nogil=True, error_model="numpy")
def _fill_ratios(
    ngrams: np.ndarray,  # (patterns, tokens)
    offsets: np.ndarray,
    rows: np.ndarray,
    counts: np.ndarray,
    own: np.ndarray,
    class_scales: np.ndarray,
    total_scale: np.float32,
    floor: np.float32,
    min_texts: int,
    ratios: np.ndarray,  # (rows, steps, patterns, classes + 1)
) -> None:
    classes, one = counts.shape[1] - 1, np.float32(1)
    for text, row in enumerate(rows):
        for pattern in range(len(ngrams)):
            for step, ngram in enumerate(ngrams[pattern, offsets[row] : offsets[row + 1]]):
                total = counts[ngram, classes] - own[text, classes]
                trusted = np.float32(total >= min_texts)  # a factor, since a branch would be unpredictable
                shrink = (one - floor) / (one + trusted * total * total_scale)
                for column in range(classes):
                    count = trusted * (counts[ngram, column] - own[text, column])
                    ratios[text, step, pattern, column] = floor + (one + count * class_scales[column]) * shrink
                ratios[text, step, pattern, classes] = np.sqrt(np.sqrt(one + trusted * total))
