"""Teacher forcing: the decoder reads the true target, and is scored on each next token."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recurra.data.text.ragged import scoring_batches
from recurra.data.text.vocabulary import SOS
from recurra.nn.precision import fast_matmuls
from recurra.tasks.seq2seq.encoding import Pairs
from recurra.tasks.seq2seq.loss import smoothed_cross_entropy
from recurra.tasks.seq2seq.network import NO_NOISE, Noise, Seq2SeqNetwork, rounded_up
from recurra.tasks.seq2seq.recipe import Recipe
from recurra.training import Objective, Processes, on_device, to_bucket

_SCORING_TOKENS = 1_500


class Batch(NamedTuple):
    sources: Tensor  # (pairs, source steps)
    source_lengths: Tensor
    previous: Tensor  # (pairs, target steps): the token before each
    target_lengths: Tensor
    scored: Tensor  # (tokens,): the places of `previous`, flattened, that have a target
    wanted: Tensor  # (tokens,): those targets, and PAD in any rows added
    noise: Noise

    @classmethod
    def of(cls, pairs: Pairs, noise: Noise = NO_NOISE) -> "Batch":
        sources, targets = (rounded_up(torch.from_numpy(side.padded())) for side in (pairs.sources, pairs.targets))
        return cls(
            sources=sources,
            source_lengths=torch.from_numpy(pairs.sources.lengths),
            previous=nn.functional.pad(targets[:, :-1], (1, 0), value=SOS),
            target_lengths=torch.from_numpy(pairs.targets.lengths),
            scored=rounded_up(targets.flatten().nonzero()[:, 0]),
            wanted=rounded_up(torch.from_numpy(pairs.targets.values)),
            noise=noise,
        )

    def for_graph(self) -> "Batch":
        previous, steps = to_bucket(self.previous, 1), self.previous.shape[1]
        return self._replace(
            sources=to_bucket(self.sources, 1),
            previous=previous,
            scored=to_bucket(self.scored // steps * previous.shape[1] + self.scored % steps, 0),
            wanted=to_bucket(self.wanted, 0),
            noise=Noise(*torch.tensor(self.noise)),
        )


def teacher_forcing(
    network: Seq2SeqNetwork, recipe: Recipe, held: Pairs, smoothing: float, processes: Processes
) -> Objective:
    device, batching, carried = network.embedding.device, recipe.batching, {"steps": 0}

    def batches(rng: np.random.Generator) -> Iterator[Batch]:
        for pairs in batching.epoch(rng, processes.share):
            noise = recipe.noise_at(carried["steps"] / len(batching))
            carried["steps"] += 1
            yield Batch.of(pairs, noise)

    def loss(batch: Batch) -> Tensor:
        with fast_matmuls(device):
            return total_loss(network, batch, smoothing) / (batching.mean_tokens / processes.count)

    def validate() -> float:
        groups = scoring_batches(np.maximum(held.sources.lengths, held.targets.lengths), _SCORING_TOKENS)
        held_batches = (on_device(Batch.of(held.take(rows)), device) for rows in groups)
        with fast_matmuls(device):
            total = sum(float(total_loss(network, batch, smoothing)) for batch in held_batches)
        return total / len(held.targets.values)

    return Objective(batches, loss, validate if len(held) else None, carried=carried, for_graph=Batch.for_graph)


def total_loss(network: Seq2SeqNetwork, batch: Batch, smoothing: float) -> Tensor:
    """Cross-entropy, summed over the targets' tokens."""
    context = network.encode(batch.sources, batch.source_lengths, batch.noise)
    states = network.first_states(context.summary)
    features, _ = network.decode(batch.previous, context, states, batch.target_lengths, batch.noise)
    logits = network.logits(features.flatten(0, 1).index_select(0, batch.scored), batch.noise)
    return smoothed_cross_entropy(logits, batch.wanted, smoothing)
