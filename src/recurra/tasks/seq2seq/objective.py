"""Teacher forcing: the decoder reads the true target, and is scored on each next token."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from torch import Tensor

from recurra.data.text.ragged import scoring_batches, training_batches
from recurra.data.text.vocabulary import PAD, SOS
from recurra.nn.precision import fast_matmuls
from recurra.tasks.seq2seq.encoding import Pairs
from recurra.tasks.seq2seq.loss import smoothed_cross_entropy
from recurra.tasks.seq2seq.network import NO_NOISE, Noise, Seq2SeqNetwork
from recurra.tasks.seq2seq.recipe import Recipe
from recurra.training import Objective

_SCORING_TOKENS = 1_500
_ROW_MULTIPLE = 32  # oneDNN builds and keeps a kernel for each new shape of product


def teacher_forcing(network: Seq2SeqNetwork, pairs: Pairs, held: Pairs, recipe: Recipe, smoothing: float) -> Objective:
    device, steps = network.embedding.device, count()
    tokens_per_batch = recipe.batch_size * pairs.targets.lengths.mean()

    def batches(rng: np.random.Generator) -> Iterator[tuple[Pairs, Noise]]:
        # The area, rather than the length, halves the blur of the sort and so the padding.
        for rows in training_batches(pairs.sources.lengths * pairs.targets.lengths, recipe.batch_size, rng):
            yield pairs.take(rows), recipe.noise_at(next(steps) / recipe.budget.steps_per_epoch)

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
    targets = pairs.targets.padded()
    previous = np.pad(targets[:, :-1], ((0, 0), (1, 0)), constant_values=SOS)
    positions = np.flatnonzero(targets != PAD)
    filler = (0, -len(positions) % _ROW_MULTIPLE)
    sources, previous_tokens, scored, wanted = (
        torch.from_numpy(array).to(network.embedding.device)
        for array in (pairs.sources.padded(), previous, np.pad(positions, filler), np.pad(pairs.targets.values, filler))
    )
    context = network.encode(sources, torch.from_numpy(pairs.sources.lengths), noise)
    states, lengths = network.first_states(context.summary), torch.from_numpy(pairs.targets.lengths)
    features, _ = network.decode(previous_tokens, context, states, lengths, noise)
    logits = network.logits(features.flatten(0, 1).index_select(0, scored), noise)
    return smoothed_cross_entropy(logits, wanted, smoothing)
