"""What a token's n-grams say about the class, counted from the training texts.

A training text is left out of the counts that it sees. The network therefore meets them as it will on new text, and
learns how far to trust them in context.
"""

import numpy as np

from recurra.data.text.ngrams import gather_known, room_for_text
from recurra.data.text.ragged import Ragged
from recurra.jit import compiled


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
        ratios = np.ones((len(rows), ngrams.values.shape[1], width, ngrams.lengths[rows].max(initial=1)), np.float32)
        # Among many classes, most never meet a given n-gram. A floor keeps their tiny ratios from drowning the rest.
        floor = min(1.0, max(0, width - 3) / 24)
        prior = self._per_imagined_text, np.float32(1 / self.smoothing), np.float32(floor / (1 + floor))
        _fill_ratios(ngrams.values.T, ngrams.offsets, rows, self.counts, own, *prior, self.min_texts, ratios)
        return np.log(ratios, out=ratios).reshape(len(rows), -1, ratios.shape[3]).transpose(0, 2, 1)


def contributions(memberships: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """(texts, classes + 1). Copies of a text count once, with their mean label: else each would betray the others."""
    sums = np.zeros((copies.max() + 1, memberships.shape[1] + 1), np.float32)
    np.add.at(sums, copies, np.hstack([memberships, np.ones_like(memberships[:, :1])]))
    return (sums / sums[:, -1:].clip(min=1))[copies]


def count_ngrams(ngrams: Ragged, size: int, rows: np.ndarray, own: np.ndarray) -> np.ndarray:
    """(size, classes + 1): for each n-gram, the sum of the `contributions` of the rows that have it."""
    counts = np.zeros((size, own.shape[1]), np.float32)
    _add_counts(ngrams.values.T, ngrams.offsets, room_for_text(ngrams), rows, own, counts)
    return counts


@compiled()
def _add_counts(
    ngrams: np.ndarray, offsets: np.ndarray, room: np.ndarray, rows: np.ndarray, own: np.ndarray, counts: np.ndarray
) -> None:
    for row in rows:
        text = gather_known(ngrams, offsets[row], offsets[row + 1], room)
        for column in np.flatnonzero(own[row]):
            amount = own[row, column]
            for ngram in text:
                counts[ngram, column] += amount


@compiled(error_model="numpy")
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
    ratios: np.ndarray,  # (rows, patterns, classes + 1, steps)
) -> None:
    """Each loop over steps is short and free of branches, so that its cache misses overlap or it is vectorised."""
    classes, one = counts.shape[1] - 1, np.float32(1)
    trust, shrink = np.empty(ratios.shape[3], np.float32), np.empty(ratios.shape[3], np.float32)
    for text, row in enumerate(rows):
        start, length = offsets[row], offsets[row + 1] - offsets[row]
        for pattern in range(len(ngrams)):
            numbers, planes = ngrams[pattern, start : start + length], ratios[text, pattern]
            for column in range(classes + 1):
                plane, own_count = planes[column], own[text, column]
                for step in range(length):
                    plane[step] = max(counts[numbers[step], column] - own_count, np.float32(0))
            totals = planes[classes]
            for step in range(length):
                trust[step] = np.float32(totals[step] >= np.float32(min_texts))
                shrink[step] = (one - floor) / (one + trust[step] * totals[step] * total_scale)
                totals[step] = np.sqrt(np.sqrt(one + trust[step] * totals[step]))
            for column in range(classes):
                plane, scale = planes[column], class_scales[column]
                for step in range(length):
                    plane[step] = floor + (one + trust[step] * plane[step] * scale) * shrink[step]
