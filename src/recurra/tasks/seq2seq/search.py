"""Beam search over a batch of sources. A beam of one is greedy search."""

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from recurra.data.text.ragged import Ragged
from recurra.data.text.vocabulary import EOS, PAD, SOS
from recurra.tasks.seq2seq.network import Seq2SeqNetwork, rounded_up
from recurra.tasks.seq2seq.options import SearchOptions


class Beams(NamedTuple):
    """The outputs being followed for each source, best first. One that has ended keeps its place, and takes PAD."""

    tokens: Tensor  # (sources, beams, steps so far), from SOS on
    log_probabilities: Tensor  # (sources, beams); -inf for a place that is not filled
    lengths: Tensor  # (sources, beams), with EOS
    scores: Tensor  # (sources, beams)

    @property
    def are_open(self) -> Tensor:
        last = self.tokens[..., -1]
        return (last != EOS) & (last != PAD) & self.log_probabilities.isfinite()


def beam_search(
    network: Seq2SeqNetwork, sources: Ragged, limits: Tensor, options: SearchOptions
) -> Iterator[tuple[int, list[tuple[list[int], float]]]]:
    """Yields each source's row and its outputs with their scores, best first, as its search ends.

    `limits` (sources,) are the most tokens of each output. Nothing about one source depends on the others.
    """
    device = network.embedding.device
    context = network.encode(torch.from_numpy(sources.padded()).to(device), torch.from_numpy(sources.lengths))
    states = network.first_states(context.summary)
    rows, limits = torch.arange(len(sources), device=device), limits.to(device)
    zeros = torch.zeros(len(sources), 1, device=device)
    beams = Beams(torch.full((len(sources), 1, 1), SOS, device=device), zeros, zeros, zeros)
    for step in count():
        width = beams.tokens.shape[1]
        features, states = network.decode(beams.tokens[..., -1].reshape(-1, 1), context, states, None)
        beams, parents = _extend(beams, *_next_tokens(network, features, beams, limits <= step, options), options)
        parents += width * torch.arange(len(rows), device=device)[:, None]
        going = beams.are_open.any(1)
        if not going.all():
            ended = (part[~going].tolist() for part in (rows, beams.tokens, beams.scores))
            for row, outputs, scores in zip(*ended, strict=True):
                yield (
                    row,
                    [(tokens, score) for tokens, score in zip(outputs, scores, strict=True) if score > -torch.inf],
                )
            if not going.any():
                return
            everything = (rows, limits, beams, parents, context)
            rows, limits, beams, parents, context = _select(everything, 0, going.nonzero()[:, 0])
        states = _select(states, -2, parents.flatten())


def _next_tokens(
    network: Seq2SeqNetwork, features: Tensor, beams: Beams, must_end: Tensor, options: SearchOptions
) -> tuple[Tensor, Tensor]:
    """The likeliest tokens after each beam and their log-probabilities, both (sources, beams, choices)."""
    are_open, choices = beams.are_open, min(options.beam_size, network.shape.target_tokens)
    rows = are_open.flatten().nonzero()[:, 0]
    chances = network.logits(features[rounded_up(rows), 0])[: len(rows)].log_softmax(1)  # (open beams, target tokens)
    chances[:, :EOS] = -torch.inf  # PAD, UNK and SOS
    chances[must_end[:, None].expand_as(are_open)[are_open], EOS + 1 :] = -torch.inf
    tokens = torch.full((*are_open.shape, choices), PAD, device=chances.device)
    gains = chances.new_full(tokens.shape, -torch.inf)
    gains[..., 0] = 0.0
    gains[are_open], tokens[are_open] = chances.topk(choices)
    return tokens, gains


def _extend(beams: Beams, tokens: Tensor, gains: Tensor, options: SearchOptions) -> tuple[Beams, Tensor]:
    """The best of all continuations, and the beam (sources, beams) that each continues."""
    totals, lengths = beams.log_probabilities[..., None] + gains, beams.lengths + beams.are_open
    candidates = (totals / lengths[..., None] ** options.length_penalty).flatten(1)
    scores, best = candidates.topk(min(options.beam_size, candidates.shape[1]))
    parents = best // tokens.shape[2]
    earlier = beams.tokens.take_along_dim(parents[..., None], 1)
    extended = torch.cat([earlier, tokens.flatten(1).gather(1, best)[..., None]], 2)
    return Beams(extended, totals.flatten(1).gather(1, best), lengths.gather(1, parents), scores), parents


def _select(tensors: Any, axis: int, indices: Tensor) -> Any:
    return tree_map(lambda tensor: tensor.index_select(axis, indices), tensors)
