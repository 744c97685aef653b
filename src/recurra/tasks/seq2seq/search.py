"""Beam search over a batch of sources. A beam of one is greedy search."""

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple, Protocol

import numpy as np

from recurra.data.text.ragged import Ragged
from recurra.data.text.vocabulary import EOS, PAD, SOS
from recurra.tasks.seq2seq.options import SearchOptions


class Decoding(Protocol):
    """A decoder's state for each beam of a batch of sources. Beams are numbered through all sources."""

    def step(self, tokens: np.ndarray, wanted: np.ndarray) -> Any:
        """Read tokens (sources, beams). The next one's log-probabilities in the `wanted` beams: (wanted, tokens)."""

    def largest(self, chances: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The largest entries of each row and their columns, both (wanted, count)."""

    def keep(self, sources: np.ndarray | None, beams: np.ndarray) -> None:
        """Go on with these sources (None for all), from the states of these beams."""


class Engine(Protocol):
    def decoding(self, sources: Ragged) -> Decoding: ...


class Beams(NamedTuple):
    """The outputs being followed for each source, best first. One that has ended keeps its place, and takes PAD."""

    tokens: np.ndarray  # (sources, beams, steps so far), from SOS on
    log_probabilities: np.ndarray  # (sources, beams); -inf for a place that is not filled
    lengths: np.ndarray  # (sources, beams), with EOS
    scores: np.ndarray  # (sources, beams)

    @property
    def are_open(self) -> np.ndarray:
        last = self.tokens[..., -1]
        return (last != EOS) & (last != PAD) & np.isfinite(self.log_probabilities)


def beam_search(
    network: Engine, sources: Ragged, limits: np.ndarray, options: SearchOptions
) -> Iterator[tuple[int, list[tuple[list[int], float]]]]:
    """Yields each source's row and its outputs with their scores, best first, as its search ends.

    `limits` (sources,) are the most tokens of each output. Nothing about one source depends on the others.
    """
    decoding, rows, limits = network.decoding(sources), np.arange(len(sources)), np.asarray(limits)
    zeros = np.zeros((len(sources), 1), np.float32)
    beams = Beams(np.full((len(sources), 1, 1), SOS, np.int64), zeros, zeros, zeros)
    for step in count():
        width = beams.tokens.shape[1]
        beams, parents = _extend(beams, *_next_tokens(decoding, beams, limits[rows] <= step, options), options)
        parents += width * np.arange(len(rows))[:, None]
        going = beams.are_open.any(1)
        ended = (part[~going].tolist() for part in (rows, beams.tokens, beams.scores))
        for row, outputs, scores in zip(*ended, strict=True):
            yield row, [(tokens, score) for tokens, score in zip(outputs, scores, strict=True) if score > -np.inf]
        if not going.any():
            return
        decoding.keep(None if going.all() else np.flatnonzero(going), parents[going].ravel())
        rows, beams = rows[going], Beams(*(part[going] for part in beams))


def _next_tokens(
    decoding: Decoding, beams: Beams, must_end: np.ndarray, options: SearchOptions
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest tokens after each beam and their log-probabilities, both (sources, beams, choices)."""
    are_open = beams.are_open
    chances = decoding.step(beams.tokens[..., -1].copy(), np.flatnonzero(are_open))
    chances[:, :EOS] = -np.inf  # PAD, UNK and SOS
    chances[np.flatnonzero(must_end[np.nonzero(are_open)[0]]), EOS + 1 :] = -np.inf
    choices = min(options.beam_size, chances.shape[1])
    tokens = np.full((*are_open.shape, choices), PAD, np.int64)
    gains = np.full(tokens.shape, -np.inf, np.float32)
    gains[..., 0] = 0.0
    gains[are_open], tokens[are_open] = decoding.largest(chances, choices)
    return tokens, gains


def _extend(beams: Beams, tokens: np.ndarray, gains: np.ndarray, options: SearchOptions) -> tuple[Beams, np.ndarray]:
    """The best of all continuations, and the beam (sources, beams) that each continues."""
    totals, lengths = beams.log_probabilities[..., None] + gains, beams.lengths + beams.are_open
    candidates = (totals / lengths[..., None] ** options.length_penalty).reshape(len(tokens), -1)
    best = np.argsort(-candidates, kind="stable")[:, : options.beam_size]
    source, (parents, choice) = np.arange(len(tokens))[:, None], np.divmod(best, tokens.shape[2])
    extended = np.concatenate([beams.tokens[source, parents], tokens[source, parents, choice, None]], 2)
    return Beams(extended, totals[source, parents, choice], lengths[source, parents], candidates[source, best]), parents
