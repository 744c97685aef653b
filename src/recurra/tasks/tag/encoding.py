"""Sentences to the tagger's inputs: an id for each word, and the characters of each distinct word."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recurra import limits
from recurra.data.text.pipeline import normalize
from recurra.data.text.ragged import Ragged
from recurra.data.text.splitting import Tokens, split_texts
from recurra.data.text.vocabulary import Vocabulary
from recurra.errors import InputError
from recurra.tasks.words.inputs import as_list

_END_CHARACTERS = 10  # a long word, such as a web address, is read at its two ends


class Batch(NamedTuple):
    """Arrays, or tensors for the network."""

    ids: Any  # (sentences, steps)
    lengths: Any  # (sentences,)
    spelling_rows: Any  # (sentences, steps): each word's row in `spellings`
    spellings: Any  # (distinct words, characters)
    spelling_lengths: Any  # (distinct words,)


@dataclass(frozen=True)
class Sentences:
    codes: Ragged  # for each sentence, rows of the two below
    ids: np.ndarray  # (distinct words,)
    spellings: Ragged

    def batch(self, rows: np.ndarray) -> Batch:
        codes = self.codes.take(rows)
        distinct, spelling_rows = np.unique(codes.values, return_inverse=True)
        spellings = self.spellings.take(distinct)

        def padded(ragged: Ragged) -> np.ndarray:
            return ragged.padded().astype(np.int64)

        return Batch(
            ids=padded(codes.with_values(self.ids[codes.values])),
            lengths=codes.lengths,
            spelling_rows=padded(codes.with_values(spelling_rows)),
            spellings=padded(spellings),
            spelling_lengths=spellings.lengths,
        )


@dataclass(frozen=True)
class SentenceEncoder:
    """`lowercase` applies to the words' ids. Their characters always keep their case."""

    words: Vocabulary
    characters: Vocabulary
    lowercase: bool

    @classmethod
    def fit(cls, tokens: Tokens, lowercase: bool, size: int | None, min_count: int) -> "SentenceEncoder":
        characters = _spell([tokens.distinct[code] for code in np.flatnonzero(tokens.counts())])
        words = Vocabulary.commonest(as_words(tokens, lowercase), size, min_count)
        return cls(words, Vocabulary.commonest(characters, min_count=2), bool(lowercase))

    def encode(self, tokens: Tokens) -> Sentences:
        ids = self.words.ids([normalize(word, self.lowercase) for word in tokens.distinct])
        return Sentences(tokens.codes, ids, self.characters.encode(_spell(tokens.distinct)))

    def to_state(self) -> dict[str, Any]:
        return {"words": self.words.words, "characters": self.characters.words, "lowercase": self.lowercase}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "SentenceEncoder":
        return cls(Vocabulary(state["words"]), Vocabulary(state["characters"]), state["lowercase"])


def as_words(tokens: Tokens, lowercase: bool) -> Tokens:
    """The tokens as the vocabulary spells them."""
    merged = Tokens.from_lists([[normalize(word, lowercase) for word in tokens.distinct]])
    return Tokens(merged.distinct, tokens.codes.with_values(merged.codes.values[tokens.codes.values]))


def as_rows(rows: Any, name: str) -> list[list[str]]:
    """The user's sentences, or their tags, as checked lists."""
    wanted = f"{name} must be lists of strings, one list for each sentence"
    rows = [as_list(row, wanted) for row in as_list(rows, wanted)]
    longest = max(map(len, rows), default=0)
    limits.refuse_over(longest, limits.SENTENCE_WORDS, "A sentence has {} words", "Are its breaks missing?")
    for index, row in enumerate(rows):
        for item in row:
            if not isinstance(item, str):
                raise InputError(f"{wanted}, but the list at index {index:,} holds {item!r:.40}.")
    return rows


def as_tagged(sentences: Any, tags: Any) -> tuple[list[list[str]], list[list[str]]]:
    sentences, tags = as_rows(sentences, "sentences"), as_rows(tags, "tags")
    if len(sentences) != len(tags):
        raise InputError(f"There are {len(sentences):,} sentences but {len(tags):,} lists of tags.")
    for index, (words, row) in enumerate(zip(sentences, tags, strict=True)):
        if len(words) != len(row):
            raise InputError(f"The sentence at index {index:,} has {len(words):,} words but {len(row):,} tags.")
    if not any(sentences):
        raise InputError("There are no tagged words.")
    return sentences, tags


def _spell(words: list[str]) -> Tokens:
    normal = (normalize(word, lowercase=False) for word in words)
    ends = (word[:_END_CHARACTERS] + word[_END_CHARACTERS:][-_END_CHARACTERS:] for word in normal)
    return split_texts(ends, "char")
