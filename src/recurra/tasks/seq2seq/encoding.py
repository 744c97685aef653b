"""Pairs of texts as ids."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recurra.data.text.options import TokenOptions
from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.ragged import Ragged
from recurra.data.text.vocabulary import EOS, Vocabulary
from recurra.tasks.seq2seq.options import Seq2SeqOptions

MOST_WORDS = 30_000
_SAMPLE_TEXTS = 5_000


@dataclass(frozen=True)
class Pairs:
    """Every row ends with EOS."""

    sources: Ragged
    targets: Ragged

    def __len__(self) -> int:
        return len(self.sources)

    def take(self, rows: np.ndarray) -> "Pairs":
        return Pairs(self.sources.take(rows), self.targets.take(rows))

    def within(self, max_length: int) -> "Pairs":
        return self.take(np.flatnonzero(np.maximum(self.sources.lengths, self.targets.lengths) <= max_length + 1))


@dataclass(frozen=True)
class PairEncoder:
    """The sources' vocabulary extends the targets', so a token that both sides use has one id and is easy to copy."""

    source: TextPipeline
    target: TextPipeline

    @classmethod
    def fit(cls, sources: Sequence[str], targets: Sequence[str], options: Seq2SeqOptions) -> "PairEncoder":
        source = _pipeline(sources, options.unit, options.vocab_size)
        target = _pipeline(targets, options.target_unit or options.unit, options.vocab_size)
        return cls.sharing(source, target)

    @classmethod
    def sharing(cls, source: TextPipeline, target: TextPipeline) -> "PairEncoder":
        both = dict.fromkeys(target.vocabulary.words + source.vocabulary.words)
        return cls(replace(source, vocabulary=Vocabulary(both)), target)

    def sources(self, texts: Sequence[str]) -> Ragged:
        return _ended(self.source.encode(texts))

    def pairs(self, sources: Sequence[str], targets: Sequence[str]) -> Pairs:
        return Pairs(self.sources(sources), _ended(self.target.encode(targets)))

    def to_state(self) -> dict[str, Any]:
        return {"source": self.source.to_state(), "target": self.target.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "PairEncoder":
        return cls(TextPipeline.from_state(state["source"]), TextPipeline.from_state(state["target"]))


def is_prose(texts: Sequence[str]) -> bool:
    """Whether the texts are sentences of spaced words that recur, unlike codes, dates, single words or Chinese."""
    sample = texts[:: 1 + len(texts) // _SAMPLE_TEXTS]
    words = [word for text in sample for word in text.split()]
    characters = "".join(words)
    recurring = sum(count for count in Counter(words).values() if count > 1)
    return (
        len(words) >= 4 * len(sample)
        and 2 * len(words) <= len(characters) <= 16 * len(words)
        and sum(map(str.isdigit, characters)) < 0.1 * len(characters)
        and recurring > 0.3 * len(words)
    )


def _pipeline(texts: Sequence[str], unit: str, size: int | None) -> TextPipeline:
    if unit == "auto":
        unit = "bpe" if is_prose(texts) else "char"
    if size is None:
        # Less text gets smaller pieces, so that each is seen often enough. The alphabet comes on top.
        words, alphabet = sum(len(text.split()) for text in texts), len(set("".join(texts)))
        size = min(round(7 * math.sqrt(words)), 16_000) + alphabet if unit == "bpe" else MOST_WORDS
    return TextPipeline.fit(texts, TokenOptions(unit=unit, lowercase=False, vocab_size=size))


def _ended(rows: Ragged) -> Ragged:
    return Ragged.from_lengths(np.insert(rows.values, rows.offsets[1:], EOS).astype(np.int64), rows.lengths + 1)
