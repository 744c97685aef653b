"""Sizes and schedules, chosen from the data where the user has not chosen."""

import math
from dataclasses import dataclass, replace

import numpy as np

from recurra.data.text.ngrams import Pattern, patterns_up_to
from recurra.data.text.splitting import Tokens
from recurra.data.text.vocabulary import SPECIALS
from recurra.options import as_tuple
from recurra.tasks.classify.labels import Labels
from recurra.tasks.classify.network import Shape
from recurra.tasks.classify.options import ClassifierOptions
from recurra.training import Budget, Optimization

_MAX_CLASSES_WITH_EVIDENCE = 200  # each class adds an input for each n-gram pattern
_MAX_NGRAMS, _MAX_NGRAM_CELLS = 1_000_000, 12_000_000
_LARGE_CORPUS_TOKENS = 1_000_000
_VOCABULARY_SIZE = 30_000


@dataclass(frozen=True)
class NetworkPlan:
    shape: Shape
    batch_size: int
    embedding_rate: float  # as a share of the learning rate
    optimization: Optimization
    budget: Budget


class Recipe:
    """The choices for one training set.

    A network that can always rely on the n-gram counts makes little use of embeddings. Pretrained vectors therefore go
    to a second, larger one, from which the counts are sometimes hidden.
    """

    def __init__(self, options: ClassifierOptions, tokens: Tokens, labels: Labels, start: Shape | None = None) -> None:
        """`start` is the shape of the last network of the model to fine-tune."""
        texts, classes = len(tokens), len(labels.classes)
        self._options, self._tokens, self._outputs = options, max(1, len(tokens.codes.values)), labels.outputs
        self._large, self._bits = self._tokens > _LARGE_CORPUS_TOKENS, max(1.0, math.log2(labels.outputs))
        self._batch_size = options.batch_size or int(np.clip(texts // 16, 4, 32 if texts < 100_000 else 64))
        self._steps_per_epoch = math.ceil(texts / self._batch_size)

        longest = (4 if self._large else 3) if options.ngrams is None else options.ngrams
        self.patterns: list[Pattern] = patterns_up_to(longest) if longest else []
        self.ngram_capacity = min(_MAX_NGRAMS, _MAX_NGRAM_CELLS // classes)
        # The more texts there are, the less a rare n-gram has to add to the common ones.
        self.smoothing = min(16.0, max(4.0, texts / 1_200))
        self._evidence_size = len(self.patterns) * (classes + 1) if classes <= _MAX_CLASSES_WITH_EVIDENCE else 0
        self._learns_words = options.vectors is not None or not self._evidence_size
        if start:
            self._learns_words = bool(start.evidence_dropout)

        # Beside the counts, only a common word gains from an embedding; a rare one's adds noise.
        common_count = 1 if self._tokens < 5_000 else max(2, self._tokens // 40_000)
        self._common_words = int(np.sum(tokens.counts() >= common_count))
        self.vocab_size = options.vocab_size or _VOCABULARY_SIZE
        self.min_count = options.min_count or (1 if self._learns_words or options.vocab_size else common_count)

    def networks(self, vocabulary_size: int, vector_size: int | None) -> list[NetworkPlan]:
        if not self._learns_words:
            return [self._on_evidence(vocabulary_size)]
        common = min(vocabulary_size, len(SPECIALS) + self._common_words)
        first = [self._on_evidence(common)] if self._evidence_size else []
        return [*first, self._on_words(vocabulary_size, vector_size)]

    def fine_tuning(self, shapes: list[Shape]) -> list[NetworkPlan]:
        return [self._plan(shape, max(2, self._epochs_for(steps=150)), embedding_rate=1.0) for shape in shapes]

    def _on_evidence(self, vocabulary_size: int) -> NetworkPlan:
        """The counts do much of the work, so a small network and few steps suffice."""
        width = min(64, 16 * math.ceil(self._bits)) if self._large else 64
        epochs = max(self._epochs_for(steps=300), 1 if self._large else 2)
        repeats = (self._options.epochs or epochs) > 1  # what is seen only once cannot be learnt by heart
        shape = self._shape(vocabulary_size, self._options.embedding_size or min(width, 24), width, 0.3 * repeats)
        return self._plan(shape, epochs, embedding_rate=1.0)

    def _on_words(self, vocabulary_size: int, vector_size: int | None) -> NetworkPlan:
        dropout = 0.15 if self._large and vector_size else 0.3
        shape = self._shape(vocabulary_size, vector_size or self._options.embedding_size or 64, 64, dropout)
        # At the full rate, pretrained vectors soon forget what they knew. The user's own rate is for all weights.
        gently = vector_size and self._options.learning_rate is None
        embedding_rate = (0.03 if self._large else 0.2) if gently else 1.0
        epochs = max(4, self._epochs_for(steps=1_200))
        return self._plan(replace(shape, evidence_dropout=0.3), epochs, embedding_rate)

    def _epochs_for(self, steps: int) -> int:
        return min(15, math.ceil(steps * math.sqrt(self._bits) / self._steps_per_epoch))

    def _shape(self, vocabulary_size: int, embedding_size: int, width: int, dropout: float) -> Shape:
        options = self._options
        return Shape(
            vocabulary_size=vocabulary_size,
            embedding_size=embedding_size,
            evidence_size=self._evidence_size,
            hidden_size=options.hidden_size or width,
            num_layers=options.num_layers or 1,
            pooling=as_tuple(options.pooling),
            outputs=self._outputs,
            dropout=dropout if options.dropout is None else options.dropout,
            word_dropout=dropout * 2 / 3 if options.word_dropout is None else options.word_dropout,
        )

    def _plan(self, shape: Shape, epochs: int, embedding_rate: float) -> NetworkPlan:
        rate = 1e-2 * min(2.0, math.sqrt(64 / shape.hidden_size))
        optimization = Optimization(learning_rate=rate, weight_decay=0.05, schedule="linear")
        budget = Budget(epochs, self._steps_per_epoch, patience=None if self._options.epochs else 4)
        return NetworkPlan(shape, self._batch_size, embedding_rate, optimization, budget)
