"""Teacher forcing: the decoder reads the true target, and is scored on each next token."""

from collections.abc import Iterator
from itertools import count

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
from recurra.training import Objective

_SCORING_TOKENS = 1_500


def teacher_forcing(network: Seq2SeqNetwork, pairs: Pairs, held: Pairs, recipe: Recipe, smoothing: float) -> Objective:
    device, steps = network.embedding.device, count()
    tokens_per_batch = recipe.batch_size * pairs.targets.lengths.mean()
    sizes = np.maximum(*(side.lengths / side.lengths.mean() for side in (pairs.sources, pairs.targets)))

    def batches(rng: np.random.Generator) -> Iterator[tuple[Pairs, Noise]]:
        order = np.argsort(sizes * rng.uniform(1, 1.15, len(sizes)))
        for start in rng.permutation(np.arange(0, len(order), recipe.batch_size)):
            noise = recipe.noise_at(next(steps) / recipe.budget.steps_per_epoch)
            yield pairs.take(order[start : start + recipe.batch_size]), noise

    def loss(batch: tuple[Pairs, Noise]) -> Tensor:
        with fast_matmuls(device):
            return total_loss(network, batch[0], smoothing, batch[1]) / tokens_per_batch

    def validate() -> float:
        groups = scoring_batches(np.maximum(held.sources.lengths, held.targets.lengths), _SCORING_TOKENS)
        with fast_matmuls(device):
            total = sum(float(total_loss(network, held.take(rows), smoothing)) for rows in groups)
        return total / len(held.targets.values)

    return Objective(batches, loss, validate if len(held) else None)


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
