"""Exact log-probabilities: the softmax over the whole vocabulary, in pieces of bounded size."""

import numpy as np

from recurra.data.text.ragged import scoring_batches
from recurra.tasks.lm.corpus import Corpus
from recurra.tasks.lm.engine import Engine

_LEAST_STREAM, _MOST_STREAMS, _LEAD_IN = 4_096, 32, 256


def text_log_probability(network: Engine, corpus: Corpus) -> float:
    """A long text is read as streams side by side. Each reads a stretch before its part, to have a context."""
    streams = int(np.clip(len(corpus) // _LEAST_STREAM, 1, _MOST_STREAMS))
    edges = np.arange(streams + 1) * len(corpus) // streams
    lead_ins = np.minimum(edges[:-1], _LEAD_IN)
    return float(_read_spans(network, corpus, edges[:-1] - lead_ins, edges[1:], lead_ins).sum())


def span_log_probabilities(network: Engine, corpus: Corpus, edges: np.ndarray) -> np.ndarray:
    """The tokens between each edge and the next, read from a zero state."""
    totals = np.zeros(len(edges) - 1)
    for rows in scoring_batches(np.diff(edges).clip(max=network.window_tokens // _MOST_STREAMS), network.window_tokens):
        totals[rows] = _read_spans(network, corpus, edges[rows], edges[rows + 1], np.zeros_like(rows))
    return totals


def _read_spans(
    network: Engine, corpus: Corpus, starts: np.ndarray, stops: np.ndarray, lead_ins: np.ndarray
) -> np.ndarray:
    """Each span's total, without its first `lead_ins` tokens. All arrays are (spans,)."""
    totals, state = np.zeros(len(starts)), None
    lengths, width = stops - starts, max(network.window_tokens // len(starts), 1)
    for first in range(0, lengths.max(), width):
        steps = np.arange(first, min(first + width, lengths.max()) + 1)
        ids = corpus.take(np.minimum(starts[:, None] + steps, len(corpus)))
        scored = (steps[:-1] >= lead_ins[:, None]) & (steps[:-1] < lengths[:, None])
        losses, state = network.losses(ids, state, (lengths - first).clip(0, len(steps) - 1), scored)
        totals -= np.bincount(np.nonzero(scored)[0], losses, len(totals))
    return totals
