"""Size, regularisation and schedule, from the amount of text and the arithmetic that there is time for."""

import math
from dataclasses import dataclass, replace
from time import perf_counter
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from recurra.nn.dense import product
from recurra.tasks.lm.network import Dropouts, Shape
from recurra.tasks.lm.options import LanguageModelOptions
from recurra.training import Optimization

T = TypeVar("T")

_USUAL_OPERATIONS = 2e13  # without a time limit: a minute or two on a laptop
_TOKENS_PER_WEIGHT = 10  # for a given amount of arithmetic, a larger network sees too little text
_USEFUL_PASSES = 20  # further passes bring nothing that would fill a larger network
_MOST_PASSES, _FEWEST_TOKENS_SEEN = 40, 150_000
_FEWER_TO_FINE_TUNE = 6
_STEPS = 6_000
_WIDTHS = (64, 96, 128, 160, 192, 256, 320, 384, 448, 512, 640, 768, 1024)
_SOFTMAX_SIZE = 1_024
_SHARE_OF_PEAK = 0.6  # of a large product's speed, what a whole training step reaches
_GATES = {"rnn": 1, "gru": 3, "lstm": 4}


class _Habits(NamedTuple):
    layers: int
    truncation: int
    input_dropout: float  # as a share of the other dropout
    rate: float  # at a width of 256
    embedding_rate: float  # as a multiple of that: a word's vector is updated seldom, so it must move further
    memory: float  # the passes over which weight decay forgets


_FOR_CHARACTERS = _Habits(layers=2, truncation=48, input_dropout=0.3, rate=1e-2, embedding_rate=1, memory=2)
_FOR_WORDS = _Habits(layers=1, truncation=32, input_dropout=1.0, rate=7e-3, embedding_rate=3, memory=6)


@dataclass(frozen=True)
class Recipe:
    shape: Shape
    dropouts: Dropouts
    streams: int
    truncation: int
    softmax_size: int
    epochs: int
    optimization: Optimization
    embedding_rate: float


def choose_recipe(
    options: LanguageModelOptions, tokens: int, vocabulary: int, operations: float | None, start: Shape | None = None
) -> Recipe:
    """`operations` is the floating-point work that a time limit allows; `start` is the shape to fine-tune."""
    habits = _FOR_CHARACTERS if options.unit == "char" and vocabulary <= _SOFTMAX_SIZE else _FOR_WORDS
    softmax_size = min(options.softmax_size or _SOFTMAX_SIZE, vocabulary)
    shapes = [_shape(options, vocabulary, width, habits.layers) for width in _WIDTHS]
    if start:
        shapes = [replace(start, vocabulary=vocabulary)]
    sizes = np.array([used_weights(shape, options.cell, softmax_size) for shape in shapes])
    affordable = (operations or _USUAL_OPERATIONS) / (6 * sizes * tokens)
    best = np.abs(np.log(affordable.clip(max=_USEFUL_PASSES) * tokens / (_TOKENS_PER_WEIGHT * sizes))).argmin()
    shape = shapes[best]

    epochs = options.epochs or int(np.clip(_FEWEST_TOKENS_SEEN / tokens, _MOST_PASSES, 5 * _MOST_PASSES))
    if start and not options.epochs:
        epochs //= _FEWER_TO_FINE_TUNE
    if not (operations or options.epochs):
        epochs = int(np.clip(round(affordable[best]), 1, epochs))
    passes = min(float(affordable[best]), epochs) if operations else epochs
    truncation = min(options.truncation or habits.truncation, tokens)
    # Few streams make more steps, and many make faster ones.
    streams = options.batch_size or int(np.clip(2 ** round(math.log2(passes * tokens / truncation / _STEPS)), 8, 64))
    streams = min(streams, tokens // truncation)

    dropout = _given(options.dropout, _dropout(passes, used_weights(shape, options.cell, vocabulary) / tokens))
    recurrent = _given(options.recurrent_dropout, dropout / 2 if isinstance(options.cell, str) else 0.0)
    dropouts = Dropouts(dropout * habits.input_dropout, dropout, recurrent, options.weight_dropout or 0.0)

    rate = habits.rate * math.sqrt(256 / max(shape.hidden, 128)) / (3 if options.cell == "rnn" else 1)
    decay = float(np.clip(streams * truncation / (habits.memory * tokens * rate), 0.01, 0.1))
    optimization = Optimization(learning_rate=rate, weight_decay=decay, schedule="linear", warmup=0.03)
    return Recipe(shape, dropouts, streams, truncation, softmax_size, epochs, optimization, habits.embedding_rate)


def used_weights(shape: Shape, cell: object, scored_tokens: int) -> int:
    """The weights that each token is multiplied by."""
    gates = _GATES[cell] if isinstance(cell, str) else max(_GATES.values())
    recurrent = gates * shape.hidden * (shape.embedding + (2 * shape.layers - 1) * shape.hidden)
    return recurrent + shape.embedding * (shape.hidden + scored_tokens)


def operations_per_second(device: torch.device) -> float:
    """What training will reach on this machine, from some hundredths of a second of matrix products."""
    matrix = torch.ones((512, 512) if device.type == "cpu" else (1_536, 1_536), device=device)
    seconds = []
    for _ in range(12):
        started = perf_counter()
        product(matrix, matrix)[0, 0].item()
        seconds.append(perf_counter() - started)
    return _SHARE_OF_PEAK * 2 * len(matrix) ** 3 / min(seconds)


def _shape(options: LanguageModelOptions, vocabulary: int, width: int, layers: int) -> Shape:
    hidden = options.hidden_size or width
    embedding = 16 * max(round(min(hidden * 0.6, max(vocabulary, 32)) / 16), 1)
    return Shape(vocabulary, options.embedding_size or embedding, hidden, options.num_layers or layers)


def _dropout(passes: float, weights_per_token: float) -> float:
    """None for one pass; then more with each doubling of the passes, or of the weights that could memorise a token."""
    return float(np.clip(0.085 * math.log(passes * weights_per_token), 0, 0.5) * np.clip((passes - 1) / 4, 0, 1))


def _given(value: T | None, default: T) -> T:
    return default if value is None else value
