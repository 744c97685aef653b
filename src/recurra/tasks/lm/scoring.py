"""Exact log-probabilities: the softmax over the whole vocabulary, in pieces of bounded size."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recurra.data.text.ragged import scoring_batches
from recurra.tasks.lm.corpus import Corpus
from recurra.tasks.lm.network import Network

_WINDOW_TOKENS = 4_096
_MOST_LOGITS, _LEAST_ROWS = 1 << 21, 128
_LEAST_STREAM, _MOST_STREAMS, _LEAD_IN = 4_096, 32, 256


def text_log_probability(network: Network, corpus: Corpus) -> float:
    """A long text is read as streams side by side. Each reads a stretch before its part, to have a context."""
    streams = int(np.clip(len(corpus) // _LEAST_STREAM, 1, _MOST_STREAMS))
    edges = np.arange(streams + 1) * len(corpus) // streams
    lead_ins = np.minimum(edges[:-1], _LEAD_IN)
    return float(_read_spans(network, corpus, edges[:-1] - lead_ins, edges[1:], lead_ins).sum())


def span_log_probabilities(network: Network, corpus: Corpus, edges: np.ndarray) -> np.ndarray:
    """The tokens between each edge and the next, read from a zero state."""
    totals = np.zeros(len(edges) - 1)
    for rows in scoring_batches(np.diff(edges).clip(max=_WINDOW_TOKENS // _MOST_STREAMS), _WINDOW_TOKENS):
        totals[rows] = _read_spans(network, corpus, edges[rows], edges[rows + 1], np.zeros_like(rows))
    return totals


@torch.no_grad()
def _read_spans(
    network: Network, corpus: Corpus, starts: np.ndarray, stops: np.ndarray, lead_ins: np.ndarray
) -> np.ndarray:
    """Each span's total, without its first `lead_ins` tokens. All arrays are (spans,)."""
    device, totals, state = network.bias.device, np.zeros(len(starts)), None
    lengths, width = stops - starts, max(_WINDOW_TOKENS // len(starts), 1)
    for first in range(0, lengths.max(), width):
        steps = np.arange(first, min(first + width, lengths.max()) + 1)
        ids = torch.from_numpy(corpus.take(np.minimum(starts[:, None] + steps, len(corpus)))).to(device)
        left = torch.from_numpy((lengths - first).clip(0, len(steps) - 1))
        vectors, state = network(network.embedding[ids[:, :-1]], state, left)
        spans, places = np.nonzero((steps[:-1] >= lead_ins[:, None]) & (steps[:-1] < lengths[:, None]))
        losses = _losses(network, vectors[spans, places], ids[spans, places + 1])
        totals -= np.bincount(spans, losses.cpu().numpy(), len(totals))
    return totals


def _losses(network: Network, vectors: Tensor, targets: Tensor) -> Tensor:
    """(tokens, embedding) and (tokens,) -> (tokens,)"""
    # Filled in place: small results kept between the large logits would stop their memory from being reused.
    losses, count = vectors.new_empty(len(targets)), max(_MOST_LOGITS // network.shape.vocabulary, _LEAST_ROWS)
    for rows in (slice(start, start + count) for start in range(0, len(targets), count)):
        losses[rows] = functional.cross_entropy(network.logits(vectors[rows]), targets[rows], reduction="none")
    return losses
