"""A linear support vector machine over the n-grams, which votes beside the network.

It is fitted by dual coordinate descent on the squared hinge loss (Hsieh et al. 2008), one class against the rest.
It reads the n-gram numbers as they are; scikit-learn's would need them copied into 16 bytes each.
"""

from dataclasses import dataclass

import numpy as np

from recurra.data.text.ngrams import gather_known, room_for_text
from recurra.data.text.ragged import Ragged
from recurra.jit import compiled
from recurra.tasks.classify.evidence import Evidence

_PASSES = 4


@dataclass(frozen=True)
class LinearModel:
    """A text is the unit vector along its n-grams' `scales`. N-gram 0 has no scale, so its weights are the bias."""

    scales: np.ndarray  # (n-grams,)
    weights: np.ndarray  # (n-grams, outputs)

    @classmethod
    def fit(
        cls,
        ngrams: Ragged,
        rows: np.ndarray,
        targets: np.ndarray,
        costs: np.ndarray,
        evidence: Evidence,
        seed: int,
        start: "LinearModel | None" = None,
    ) -> "LinearModel":
        """`targets` (texts, outputs) holds 0 and 1, and `costs` (texts, outputs or 1) the weight of each.

        The penalty on the weights is on their distance from `start`, which knows the first n-grams, or else from zero.
        """
        scales = _scales(evidence, len(rows), two_classes=targets.shape[1] == 1)
        weights, duals = np.zeros((len(scales), targets.shape[1]), np.float32), np.zeros_like(targets)
        if start:
            known = len(start.scales)
            scales[:known], weights[:known] = np.where(start.scales > 0, start.scales, scales[:known]), start.weights
        texts = _texts(ngrams, scales)
        rng, slack = np.random.default_rng(seed), np.ascontiguousarray(np.broadcast_to(0.5 / costs, targets.shape))
        for _ in range(_PASSES):
            _descend(*texts, rng.permutation(rows), targets, slack, duals, weights)
        return cls(scales, weights)

    def margins(self, ngrams: Ragged, rows: np.ndarray) -> np.ndarray:
        return _margins(*_texts(ngrams, self.scales), rows, self.weights)


def _scales(evidence: Evidence, texts: int, two_classes: bool) -> np.ndarray:
    """Inverse document frequency; with two classes, tempered by how one-sided the n-gram is (Wang and Manning 2012)."""
    counts, totals = evidence.counts[:, :-1], evidence.counts[:, -1]
    scales = 1 + np.log((1 + max(texts, int(totals.max()))) / (1 + totals))
    if two_classes:
        usual = (counts[:, -1].sum() + 1) / (totals.sum() + 2)
        scales = np.sqrt(
            scales * np.abs(np.log((counts[:, -1] / usual + 2) / ((totals - counts[:, -1]) / (1 - usual) + 2)))
        )
    # An n-gram of a single text would explain that text away, and leave the others nothing to learn from it.
    return (scales * np.where(totals > 1, 1, 0.3) * (totals >= evidence.min_texts)).astype(np.float32)


def _texts(ngrams: Ragged, scales: np.ndarray) -> tuple[np.ndarray, ...]:
    return ngrams.values.T, ngrams.offsets, room_for_text(ngrams), scales


@compiled(fastmath=True)
def _margin(ngrams: np.ndarray, scales: np.ndarray, weights: np.ndarray, margin: np.ndarray) -> np.float32:
    """Fills `margin` for one text's n-grams. Returns the factor that gives it unit length."""
    square, first = np.float32(1e-12), np.float32(0)
    margin[:] = 0
    for ngram in ngrams:
        square += scales[ngram] * scales[ngram]
        first += scales[ngram] * weights[ngram, 0]  # kept in a register, for the common case of one output
    if len(margin) > 1:
        for ngram in ngrams:
            scale = scales[ngram]
            for output in range(1, len(margin)):
                margin[output] += scale * weights[ngram, output]
    margin[0], factor = first, np.float32(1) / np.sqrt(square)
    for output in range(len(margin)):
        margin[output] = margin[output] * factor + weights[0, output]
    return factor


@compiled()
def _margins(
    ngrams: np.ndarray, offsets: np.ndarray, room: np.ndarray, scales: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    margins = np.empty((len(rows), weights.shape[1]), np.float32)
    for text, row in enumerate(rows):
        _margin(gather_known(ngrams, offsets[row], offsets[row + 1], room), scales, weights, margins[text])
    return margins


@compiled()
def _descend(
    ngrams: np.ndarray,
    offsets: np.ndarray,
    room: np.ndarray,
    scales: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
    slack: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
) -> None:
    margin = np.empty(weights.shape[1], np.float32)
    for row in rows:
        text = gather_known(ngrams, offsets[row], offsets[row + 1], room)
        factor = _margin(text, scales, weights, margin)
        for output in range(len(margin)):
            sign, dual, give = 2 * targets[row, output] - 1, duals[row, output], slack[row, output]
            # 2 is the squared length of a text: its unit vector and the bias's input of 1.
            duals[row, output] = max(dual - (sign * margin[output] - 1 + give * dual) / (2 + give), 0)
            change = np.float32(sign * (duals[row, output] - dual))
            if change != 0:
                for ngram in text:
                    weights[ngram, output] += change * factor * scales[ngram]
                weights[0, output] += change
