"""The text pipeline: normalise, split, drop stop words, cut to length, and number."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from recurra.data.decoding import read_text
from recurra.data.text.options import TokenOptions
from recurra.data.text.ragged import Ragged
from recurra.data.text.splitting import Tokens, join_words, split_texts
from recurra.data.text.vocabulary import SPECIALS, UNK, Vocabulary
from recurra.errors import InputError
from recurra.options import as_tuple

if TYPE_CHECKING:
    from recurra.data.text.subwords import Subwords

_BPE_PIECES = 8_000


@dataclass(frozen=True)
class TextPipeline:
    unit: str = "word"
    lowercase: bool = True
    stop_words: frozenset[str] = frozenset()
    max_length: int | None = None
    subwords: "Subwords | None" = None
    vocabulary: Vocabulary = field(default_factory=lambda: Vocabulary(()))

    @classmethod
    def fit(cls, texts: Sequence[str], options: TokenOptions) -> "TextPipeline":
        pipeline = cls.for_splitting(texts, options)
        tokens = pipeline.split([] if pipeline.subwords else texts)
        return pipeline.with_vocabulary(tokens, options.vocab_size, options.min_count or 1)

    @classmethod
    def for_splitting(cls, texts: Sequence[str], options: TokenOptions) -> "TextPipeline":
        """The first half of `fit`, for a caller that needs the tokens too and would not split its texts twice."""
        pipeline = cls(options.unit, options.lowercase, stop_words_of(options), options.max_length)
        if options.unit != "bpe":
            return pipeline
        from recurra.data.text.subwords import Subwords

        subwords = Subwords.learn(map(pipeline.normalize, texts), options.vocab_size or _BPE_PIECES)
        return replace(pipeline, subwords=subwords)

    def with_vocabulary(self, tokens: Tokens, size: int | None, min_count: int) -> "TextPipeline":
        if self.subwords:  # every piece gets an id: one that training merged away can be needed for a new word
            return replace(self, vocabulary=Vocabulary(p for p in self.subwords.pieces if p != SPECIALS[UNK]))
        return replace(self, vocabulary=Vocabulary.commonest(tokens, size, min_count))

    def normalize(self, text: str) -> str:
        return normalize(text, self.lowercase)

    def split(self, texts: Iterable[str]) -> Tokens:
        texts = map(self.normalize, texts)
        if self.subwords:
            tokens = self.subwords.split(self._without_stop_words(texts))
        elif self.unit == "jieba":
            tokens = split_texts(_segment_chinese(texts), "space")
        else:
            tokens = split_texts(texts, self.unit)
        if self.stop_words and not self.subwords:
            tokens = tokens.without(self.stop_words)
        if self.max_length is not None and tokens.codes.lengths.max(initial=0) > self.max_length:
            tokens = tokens.take(np.arange(len(tokens)), self.max_length)
        return tokens

    def encode(self, texts: Iterable[str]) -> Ragged:
        """A row of ids for each text, with no SOS or EOS."""
        return self.vocabulary.encode(self.split(texts))

    def decode(self, ids: Iterable[int]) -> str:
        tokens = self.vocabulary.decode(ids)
        if self.subwords:
            return self.subwords.join(tokens)
        return {"char": "".join, "space": " ".join}.get(self.unit, join_words)(tokens)

    def _without_stop_words(self, texts: Iterable[str]) -> list[str]:
        """Stop words are whole words, so they must go before a text is cut into subwords."""
        if not self.stop_words:
            return list(texts)
        words = split_texts(texts, "word").without(self.stop_words)
        return [join_words(words[row]) for row in range(len(words))]

    def to_state(self) -> dict[str, Any]:
        return {
            "unit": self.unit,
            "lowercase": bool(self.lowercase),
            "stop_words": sorted(self.stop_words),
            "max_length": self.max_length and int(self.max_length),
            "subwords": self.subwords and self.subwords.description,
            "words": self.vocabulary.words,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "TextPipeline":
        subwords = None
        if state["subwords"]:
            from recurra.data.text.subwords import Subwords

            subwords = Subwords(state["subwords"])
        stop_words, vocabulary = frozenset(state["stop_words"]), Vocabulary(state["words"])
        return cls(state["unit"], state["lowercase"], stop_words, state["max_length"], subwords, vocabulary)


def normalize(text: str, lowercase: bool) -> str:
    """NFC makes an accent typed as a second character equal to the single one."""
    return unicodedata.normalize("NFC", text.lower() if lowercase else text)


def stop_words_of(options: TokenOptions) -> frozenset[str]:
    source = options.stop_words
    words = read_text(source).split() if isinstance(source, str | os.PathLike) else as_tuple(source)
    return frozenset(normalize(str(word), options.lowercase) for word in words)


def _segment_chinese(texts: Iterable[str]) -> Iterable[str]:
    try:
        import rjieba
    except ImportError:
        raise InputError("unit='jieba' needs one more package: pip install rjieba") from None
    return (" ".join(rjieba.cut(text)) for text in texts)
