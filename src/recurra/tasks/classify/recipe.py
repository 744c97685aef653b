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
    optimization: Optimization
    budget: Budget


class Recipe:
    """The choices for one training set.

    A network that is given the n-gram counts makes little use of embeddings, so pretrained vectors go to a second one.
    """

    def __init__(self, options: ClassifierOptions, tokens: Tokens, labels: Labels) -> None:
        self._options, self._texts, self._labels = options, len(tokens), labels
        classes, token_count = len(labels.classes), len(tokens.codes.values)
        self._large = token_count > _LARGE_CORPUS_TOKENS
        longest = (4 if self._large else 3) if options.ngrams is None else options.ngrams
        self.patterns: list[Pattern] = patterns_up_to(longest) if longest else []
        self.ngram_capacity = min(_MAX_NGRAMS, _MAX_NGRAM_CELLS // classes)
        # The more texts there are, the less a rare n-gram has to add to the common ones.
        self.smoothing = min(16.0, max(4.0, self._texts / 1_200))
        self._evidence_size = len(self.patterns) * (classes + 1) if classes <= _MAX_CLASSES_WITH_EVIDENCE else 0
        self._reads_words_alone = options.vectors is not None or not self._evidence_size

        # Beside the counts, only a common word gains from an embedding; a rare one's adds noise.
        common_count = 1 if token_count < 5_000 else max(2, token_count // 40_000)
        self._common_words = int(np.sum(tokens.counts() >= common_count))
        self.vocab_size = options.vocab_size or _VOCABULARY_SIZE
        self.min_count = options.min_count or (1 if self._reads_words_alone or options.vocab_size else common_count)

    def networks(self, vocabulary_size: int, vector_size: int | None) -> list[NetworkPlan]:
        if not self._reads_words_alone:
            return [self._with_evidence(vocabulary_size)]
        common = min(vocabulary_size, len(SPECIALS) + self._common_words)
        first = [self._with_evidence(common)] if self._evidence_size else []
        return [*first, self._words_alone(vocabulary_size, vector_size)]

    @property
    def _bits(self) -> float:
        return max(1.0, math.log2(self._labels.outputs))

    def _with_evidence(self, vocabulary_size: int) -> NetworkPlan:
        """The counts do much of the work, so a small network and few steps suffice."""
        width = min(64, 16 * math.ceil(self._bits)) if self._large else 64
        embedding_size = self._options.embedding_size or min(width, 24)
        return self._plan(vocabulary_size, embedding_size, self._evidence_size, width, steps=300, min_epochs=1)

    def _words_alone(self, vocabulary_size: int, vector_size: int | None) -> NetworkPlan:
        plan = self._plan(vocabulary_size, vector_size or self._options.embedding_size or 64, 0, 64, 1_200, 4)
        return replace(
            plan, optimization=replace(plan.optimization, learning_rate=0.6 * plan.optimization.learning_rate)
        )

    def _plan(
        self, vocabulary_size: int, embedding_size: int, evidence_size: int, width: int, steps: int, min_epochs: int
    ) -> NetworkPlan:
        options = self._options
        batch_size = options.batch_size or int(np.clip(self._texts // 16, 4, 32 if self._texts < 100_000 else 64))
        steps_per_epoch = math.ceil(self._texts / batch_size)
        epochs = int(np.clip(math.ceil(steps * math.sqrt(self._bits) / steps_per_epoch), min_epochs, 15))
        repeats = (options.epochs or epochs) > 1  # what is seen only once cannot be learnt by heart
        shape = Shape(
            vocabulary_size=vocabulary_size,
            embedding_size=embedding_size,
            evidence_size=evidence_size,
            hidden_size=options.hidden_size or width,
            num_layers=options.num_layers or 1,
            pooling=as_tuple(options.pooling),
            outputs=self._labels.outputs,
            dropout=0.3 * repeats if options.dropout is None else options.dropout,
            word_dropout=0.2 * repeats if options.word_dropout is None else options.word_dropout,
        )
        rate = 1e-2 * min(2.0, math.sqrt(64 / shape.hidden_size))
        optimization = Optimization(learning_rate=rate, weight_decay=0.05, schedule="linear")
        return NetworkPlan(shape, batch_size, optimization, Budget(epochs, steps_per_epoch))
