"""The size of the network and the length and noise of its training, from the data and the time at hand."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from recurra.tasks.seq2seq.batching import Batching
from recurra.tasks.seq2seq.encoding import PairEncoder, Pairs
from recurra.tasks.seq2seq.network import Noise, Shape
from recurra.tasks.seq2seq.options import Seq2SeqOptions
from recurra.training import Budget, Optimization

# Each width, and the number of target tokens from which it is worth having.
_WIDTHS = {64: 0, 128: 0, 192: 100_000, 256: 300_000, 384: 3_000_000, 512: 15_000_000}
_SMALL_ALPHABET = 300
_SECONDS_WITHOUT_LIMIT = 3_600
_CORE_FLOPS, _MOST_CORES, _GPU_FLOPS = 7e10, 8, 3e12  # of a training step on ordinary hardware
_TOKENS_PER_WEIGHT = 0.7  # a network that has time for fewer loses to a smaller one
_BATCH_TOKENS = 1_000
_EPOCHS_TO_OVERFIT = 8
_FEWER_TO_FINE_TUNE = 5


@dataclass(frozen=True)
class Recipe:
    shape: Shape
    batching: Batching
    optimization: Optimization
    budget: Budget
    full_noise: Noise
    noise_grows: bool

    def noise_at(self, epoch: float) -> Noise:
        """Noise only slows a network that has not yet seen its data often, so it grows with the passes made.

        A short run, or a slow machine, thereby gets little and a long run much, with no guess at either's speed.
        """
        share = 1 - math.exp(-epoch / _EPOCHS_TO_OVERFIT) if self.noise_grows else 1.0
        return Noise(*(share * full for full in self.full_noise))


def usual_speed(device: torch.device) -> float:
    """Floating-point operations a second."""
    return _GPU_FLOPS if device.type == "cuda" else _CORE_FLOPS * min(torch.get_num_threads(), _MOST_CORES)


def choose_recipe(
    pairs: Pairs, encoder: PairEncoder, options: Seq2SeqOptions, speed: float, start: Shape | None = None
) -> Recipe:
    """`start` is the shape of the network to fine-tune."""
    if start:
        shape = replace(start, tokens=len(encoder.source.vocabulary), target_tokens=len(encoder.target.vocabulary))
    else:
        shape = _shape(pairs, encoder, options, speed)
    mean_length = (pairs.sources.lengths.mean() + pairs.targets.lengths.mean()) / 2
    batch_size = options.batch_size or int(np.clip(min(_BATCH_TOKENS / mean_length, len(pairs) / 64), 8, 64))
    batching = Batching(pairs, batch_size)
    steps = len(batching)
    epochs = int(np.clip(round(12 * (450 / steps) ** 0.4), 2, 60)) * (1 if options.time_limit is None else 5)
    epochs = max(epochs // _FEWER_TO_FINE_TUNE, 2) if start else epochs
    units = options.dropout
    if units is None:
        units = 0.15 if shape.tokens < _SMALL_ALPHABET else 0.35
    # A lost word can be guessed from the others; a lost digit or letter often cannot.
    hidden = (0.0 if side.unit == "char" else 0.3 * units for side in (encoder.source, encoder.target))
    rate = 4e-3 * math.sqrt(256 / max(shape.hidden_size, 128))
    return Recipe(
        shape=shape,
        batching=batching,
        optimization=Optimization(
            learning_rate=rate, weight_decay=0.05, betas=(0.9, 0.98), schedule="linear", warmup=0.05
        ),
        budget=Budget(epochs, steps),
        full_noise=Noise(units, *hidden),
        noise_grows=options.dropout is None and not start,
    )


def _shape(pairs: Pairs, encoder: PairEncoder, options: Seq2SeqOptions, speed: float) -> Shape:
    """The widest network that the data can fill and the time can train."""
    tokens, target_tokens = len(encoder.source.vocabulary), len(encoder.target.vocabulary)
    layers, source_steps, target_steps = options.num_layers or 2, len(pairs.sources.values), len(pairs.targets.values)
    work = speed * (options.time_limit or _SECONDS_WITHOUT_LIMIT)
    evidence = target_steps / 4 if tokens < _SMALL_ALPHABET else target_steps  # letters say less than words

    def is_affordable(width: int) -> bool:
        encoder_weights, decoder_weights = 8 * layers * width**2, (10 * layers + 4) * width**2 + target_tokens * width
        work_per_token = 6 * (encoder_weights * source_steps / target_steps + decoder_weights)
        return work / work_per_token >= _TOKENS_PER_WEIGHT * (encoder_weights + decoder_weights)

    fitting = (width for width, needed in _WIDTHS.items() if evidence >= needed and is_affordable(width))
    width = options.hidden_size or max(fitting, default=min(_WIDTHS))
    return Shape(tokens, target_tokens, width, layers, attention=options.attention != "none")
