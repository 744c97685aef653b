"""Drawing text a token at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from recurra.tasks.lm.engine import Reader
from recurra.tasks.lm.lexicon import UNKNOWN
from recurra.tasks.lm.options import Sampling

_GROUP = 128


def draw_tokens(reader: Reader, prompt: Sequence[int], sampling: Sampling) -> Iterator[int]:
    rng = np.random.default_rng(sampling.seed)
    for _ in range(sampling.max_tokens):
        logits = reader.logits_after(prompt)
        logits[UNKNOWN] = -np.inf
        token = draw(logits, sampling, rng)
        yield token
        prompt = (token,)


def draw(logits: np.ndarray, sampling: Sampling, rng: np.random.Generator) -> int:
    if sampling.temperature < 1e-6:
        return int(logits.argmax())
    candidates = None
    if sampling.top_k is not None and sampling.top_k < len(logits):
        candidates = np.argpartition(logits, -sampling.top_k)[-sampling.top_k :]
        logits = logits[candidates]
    weights = np.exp((logits - logits.max()) / min(sampling.temperature, 1e6))
    if sampling.top_p is not None and sampling.top_p < 1:
        ranked = np.sort(weights)[::-1]
        weights *= weights >= ranked[_reaching(ranked, sampling.top_p)]
    index = _reaching(weights, 1 - rng.random())
    return index if candidates is None else int(candidates[index])


def _reaching(weights: np.ndarray, share: float) -> int:
    """The first place where the running sum reaches a share, in (0, 1], of the whole."""
    if len(weights) <= 8 * _GROUP:
        totals = weights.cumsum(dtype=np.float64)
        return int(totals.searchsorted(share * totals[-1]))
    # A running sum cannot use vector instructions, so first find the group.
    totals = np.add.reduceat(weights, np.arange(0, len(weights), _GROUP)).cumsum(dtype=np.float64)
    wanted = share * totals[-1]
    group = int(totals.searchsorted(wanted))
    before = totals[group - 1] if group else 0.0
    within = (wanted - before) / (totals[group] - before)
    return group * _GROUP + _reaching(weights[group * _GROUP : (group + 1) * _GROUP], within)
