"""The part of a task that deals with its word embeddings."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from recurra.data.text.pipeline import normalize
from recurra.data.text.splitting import Tokens
from recurra.data.text.vectors import WordVectors
from recurra.data.text.vocabulary import SPECIALS, Vocabulary
from recurra.errors import InputError
from recurra.options import as_tuple
from recurra.tasks.words.embedding import WordEmbedding
from recurra.tasks.words.growth import extended
from recurra.tasks.words.neighbours import TaskWithEmbeddings
from recurra.tasks.words.options import EmbeddingOptions
from recurra.tasks.words.scores import scores_from_state, scores_to_state
from recurra.training import Check


class WordTask(EmbeddingOptions, TaskWithEmbeddings):
    """`pair_history_` has each tracked pair's cosine before training and at each check of it.

    `columns_` is where the command line found the training data in its file, and will look first in later files.
    """

    columns_: dict[str, Any]
    held_out_: dict[str, Any] | None
    pair_history_: dict[tuple[str, str], list[float]]
    vector_coverage_: dict[str, float] | None

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        with super()._fitting():
            if not self._start:
                self.columns_, self.vector_coverage_, self.held_out_ = {}, None, None
            yield

    def _gathered(self) -> dict:
        return self.pair_history_

    def _grown(self, vocabulary: Vocabulary, candidates: Vocabulary, most: int | None) -> Vocabulary:
        """A frozen table could learn nothing about a new word."""
        return vocabulary if self.freeze_vectors else extended(vocabulary, candidates, most)

    def _words(self) -> tuple[Vocabulary, WordEmbedding]:
        raise NotImplementedError

    def _embedded_words(self) -> tuple[list[str], torch.Tensor]:
        vocabulary, embedding = self._words()
        return vocabulary.words, embedding.weight[len(SPECIALS) :]

    def _pretrained(self, vocabulary: Vocabulary, tokens: Tokens) -> WordVectors | None:
        """The user's vectors for the vocabulary's words, with their coverage of `tokens` noted."""
        if self._start:
            if self.vectors is not None:
                self.notes_.append("Fine-tuning keeps the model's own embeddings, so the vectors were not read.")
            return None
        if self.vectors is None:
            if self.freeze_vectors:
                raise InputError("freeze_vectors needs vectors.")
            return None
        vectors = _as_vectors(self.vectors, vocabulary.words)
        rows = {word: row for word in vocabulary.words if (row := vectors.find(word)) is not None}
        if not rows:
            raise InputError("The vectors hold none of the training words. Are they for this language and unit?")
        if self.embedding_size not in (None, width := vectors.matrix.shape[1]):
            raise InputError(f"embedding_size is {self.embedding_size}, but the vectors have {width} numbers each.")
        counts = tokens.counts()
        self.vector_coverage_ = coverage = {
            "words": len(rows) / len(vocabulary.words),
            "tokens": float(counts[[word in rows for word in tokens.distinct]].sum() / counts.sum()),
        }
        self.notes_.append(
            f"The vectors cover {len(rows):,} of {len(vocabulary.words):,} words ({coverage['words']:.1%}) "
            f"and {coverage['tokens']:.1%} of the training text."
        )
        return WordVectors(list(rows), vectors.matrix[list(rows.values())])

    def _start_from(self, pretrained: WordVectors | None) -> None:
        vocabulary, embedding = self._words()
        if pretrained is not None:
            embedding.weight.data[vocabulary.ids(pretrained.words)] = embedding.weight.new_tensor(pretrained.matrix)
        embedding.weight.requires_grad_(not self.freeze_vectors)

    def _pair_tracker(self, lowercase: bool) -> Callable[[Check], None]:
        """Records the cosines now, and returns a callback that records them again."""
        vocabulary, embedding = self._words()
        pairs = [_as_pair(pair, vocabulary, lowercase) for pair in as_tuple(self.track_pairs)]
        self.pair_history_ = {pair: [] for pair in pairs}

        def record(check: Check | None = None) -> None:
            for pair, cosines in self.pair_history_.items():
                first, second = embedding.weight.detach()[vocabulary.ids(pair)]
                cosines.append(float(torch.cosine_similarity(first, second, dim=0).nan_to_num()))

        record()
        return record

    def _word_state(self) -> dict:
        pairs = [[*pair, cosines] for pair, cosines in self.pair_history_.items()]
        held_out = scores_to_state(self.held_out_)
        return {"pairs": pairs, "coverage": self.vector_coverage_, "columns": self.columns_, "held_out": held_out}

    def _restore_word_state(self, state: dict) -> None:
        self.pair_history_ = {(first, second): cosines for first, second, cosines in state["pairs"]}
        self.vector_coverage_, self.columns_ = state["coverage"], dict(state["columns"])
        self.held_out_ = scores_from_state(state.get("held_out"))


def _as_vectors(source: object, words: list[str]) -> WordVectors:
    if isinstance(source, WordVectors):
        return source
    if isinstance(source, str | os.PathLike):
        return WordVectors.load(source, words)
    if isinstance(source, Mapping) and len({np.shape(vector) for vector in source.values()}) == 1:
        return WordVectors(list(source), np.array(list(source.values())))
    raise InputError("vectors must be a path, a recurra.WordVectors, or a dict of words to vectors of one length.")


def _as_pair(pair: str | tuple[str, ...], vocabulary: Vocabulary, lowercase: bool) -> tuple[str, str]:
    words = [normalize(word, lowercase) for word in (pair.split() if isinstance(pair, str) else pair)]
    if len(words) != 2:
        raise InputError(f"Each of track_pairs must be two words, not {pair!r}.")
    for word in set(words) - set(vocabulary.words):
        raise InputError(f"Cannot track {word!r}: it is not in the vocabulary. If it is rare, set min_count=1.")
    return words[0], words[1]
