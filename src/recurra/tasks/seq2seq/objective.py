"""Teacher forcing: the decoder reads the true target, and is scored on each next token."""

from collections.abc import Iterator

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
from recurra.training import Objective, Processes

_SCORING_TOKENS = 1_500


def teacher_forcing(
    network: Seq2SeqNetwork, recipe: Recipe, held: Pairs, smoothing: float, processes: Processes
) -> Objective:
    device, batching, carried = network.embedding.device, recipe.batching, {"steps": 0}

    def batches(rng: np.random.Generator) -> Iterator[tuple[Pairs, Noise]]:
        for pairs in batching.epoch(rng, processes.share):
            noise = recipe.noise_at(carried["steps"] / len(batching))
            carried["steps"] += 1
            yield pairs, noise

    def loss(batch: tuple[Pairs, Noise]) -> Tensor:
        with fast_matmuls(device):
            return total_loss(network, batch[0], smoothing, batch[1]) / (batching.mean_tokens / processes.count)

    def validate() -> float:
        groups = scoring_batches(np.maximum(held.sources.lengths, held.targets.lengths), _SCORING_TOKENS)
        with fast_matmuls(device):
            total = sum(float(total_loss(network, held.take(rows), smoothing)) for rows in groups)
        return total / len(held.targets.values)

    return Objective(batches, loss, validate if len(held) else None, carried=carried)


def total_loss(network: Seq2SeqNetwork, pairs: Pairs, smoothing: float, noise: Noise = NO_NOISE) -> Tensor:
    """Cross-entropy, summed over the targets' tokens."""
    sources, targets = (rounded_up(torch.from_numpy(side.padded())) for side in (pairs.sources, pairs.targets))
    previous = nn.functional.pad(targets[:, :-1], (1, 0), value=SOS)
    scored, wanted = rounded_up(targets.flatten().nonzero()[:, 0]), rounded_up(torch.from_numpy(pairs.targets.values))
    sources, previous, scored, wanted = (
        ids.to(network.embedding.device) for ids in (sources, previous, scored, wanted)
    )
    context = network.encode(sources, torch.from_numpy(pairs.sources.lengths), noise)
    states, lengths = network.first_states(context.summary), torch.from_numpy(pairs.targets.lengths)
    features, _ = network.decode(previous, context, states, lengths, noise)
    logits = network.logits(features.flatten(0, 1).index_select(0, scored), noise)
    return smoothed_cross_entropy(logits, wanted, smoothing)
