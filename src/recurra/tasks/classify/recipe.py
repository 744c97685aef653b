"""Sizes and schedules, chosen from the data where the user has not chosen."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np

from recurra.options import as_tuple
from recurra.tasks.classify.network import Shape
from recurra.tasks.classify.options import ClassifierOptions
from recurra.training import Budget, Optimization

MAX_CLASSES_WITH_EVIDENCE = 200  # each class adds an input for each n-gram pattern
_MAX_NGRAMS, _MAX_NGRAM_CELLS = 1_000_000, 12_000_000
_LARGE_CORPUS_TOKENS = 1_000_000


@dataclass(frozen=True)
class Recipe:
    shape: Shape
    batch_size: int
    optimization: Optimization
    budget: Budget


def ngram_capacity(classes: int) -> int:
    return min(_MAX_NGRAMS, _MAX_NGRAM_CELLS // classes)


def longest_ngram(tokens: int) -> int:
    return 4 if tokens > _LARGE_CORPUS_TOKENS else 3


def min_count_beside_evidence(tokens: int) -> int:
    """Beside the counts, only common words gain from an embedding; a rare word's would add noise."""
    return 1 if tokens < 5_000 else max(2, tokens // 40_000)


def smoothing(texts: int) -> float:
    """The more texts there are, the less a rare n-gram has to add to the common ones."""
    return min(16.0, max(4.0, texts / 1_200))


def choose_recipe(
    options: ClassifierOptions,
    lengths: np.ndarray,
    *,
    vocabulary_size: int,
    outputs: int,
    evidence_size: int = 0,
    vector_size: int | None = None,
) -> Recipe:
    """With evidence, a small network and few steps suffice; without, the words' meanings have to be learnt."""
    large, bits = lengths.sum() > _LARGE_CORPUS_TOKENS, max(1.0, math.log2(outputs))
    batch_size = options.batch_size or int(np.clip(len(lengths) // 16, 4, 32 if len(lengths) < 100_000 else 64))
    steps_per_epoch = math.ceil(len(lengths) / batch_size)
    wanted_steps = (300 if evidence_size else 1_200) * math.sqrt(bits)
    epochs = int(np.clip(math.ceil(wanted_steps / steps_per_epoch), 1 if evidence_size else 4, 15))
    width = min(64, 16 * math.ceil(bits)) if large and evidence_size else 64
    repeats = (options.epochs or epochs) > 1  # what is seen only once cannot be learnt by heart
    shape = Shape(
        vocabulary_size=vocabulary_size,
        embedding_size=min(width, 24) if evidence_size else width,
        evidence_size=evidence_size,
        hidden_size=width,
        num_layers=1,
        pooling=as_tuple(options.pooling),
        outputs=outputs,
        dropout=0.3 * repeats,
        word_dropout=0.2 * repeats,
    )
    sizes = {field.name: getattr(options, field.name, None) for field in fields(Shape) if field.name != "pooling"}
    sizes["embedding_size"] = vector_size or options.embedding_size
    shape = replace(shape, **{name: value for name, value in sizes.items() if value is not None})
    rate = 1e-2 * min(2.0, math.sqrt(64 / shape.hidden_size)) * (1 if evidence_size else 0.6)
    optimization = Optimization(learning_rate=rate, weight_decay=0.05, schedule="linear")
    return Recipe(shape, batch_size, optimization, Budget(epochs, steps_per_epoch))
