"""Byte-pair encoding, by Hugging Face `tokenizers`."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from recurra.data.text.ragged import Ragged
from recurra.data.text.splitting import Tokens, split_texts
from recurra.data.text.vocabulary import SPECIALS, UNK

_WORD_START = "▁"
_SAMPLE_CHARACTERS, _FEWEST_TEXTS = 4_000_000, 1_000
_LONGEST_WORD = 1_000
_LONG_WORD = re.compile(rf"(\S{{1,{_LONGEST_WORD}}}+) ?")


class Subwords:
    def __init__(self, description: str) -> None:
        """`description` is the tokenizer's JSON form. Only its pieces and merges are read, since it may be anyone's."""
        self.description = description
        learnt = json.loads(description)["model"]
        ids, merges = learnt["vocab"], [(left, right) for left, right in learnt["merges"]]
        self.pieces = sorted(ids, key=ids.__getitem__)
        merged = {piece for left, right in merges for piece in (left, right, left + right)}
        if sorted(ids.values()) != list(range(len(ids))) or ids[SPECIALS[UNK]] or not merged <= ids.keys():
            raise ValueError("The pieces and the merges do not fit together")
        self._tokenizer = _tokenizer(vocab=ids, merges=merges)
        self._tokenizer.add_special_tokens([SPECIALS[UNK]])

    @classmethod
    def learn(cls, texts: Iterable[str], size: int) -> "Subwords":
        tokenizer, spaced = _tokenizer(), [_encodable(" ".join(text.split())) for text in texts]
        trainer = trainers.BpeTrainer(
            vocab_size=size + 1,
            limit_alphabet=size,
            initial_alphabet=_alphabet(spaced, size),
            special_tokens=[SPECIALS[UNK]],
            show_progress=False,
        )
        tokenizer.train_from_iterator(_sample(spaced), trainer)
        return cls(tokenizer.to_str())

    def split(self, texts: Sequence[str]) -> Tokens:
        """No piece crosses a space, so each distinct word is cut once and the texts are put together from those."""
        words = split_texts(texts, "space")
        rows = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(map(_encodable, words.distinct)))]
        by_word = Ragged.from_lengths(np.fromiter(chain.from_iterable(rows), np.int32), [len(row) for row in rows])
        pieces = by_word.take(words.codes.values)
        return Tokens(self.pieces, Ragged(pieces.values, pieces.offsets[words.codes.offsets]))

    def join(self, pieces: Sequence[str]) -> str:
        return "".join(pieces).replace(_WORD_START, " ").strip()


def _sample(texts: list[str]) -> Iterator[str]:
    """More text hardly changes the merges. The trainer's time grows with the square of a word's length."""
    share = _SAMPLE_CHARACTERS / max(sum(map(len, texts)), 1)
    for text in compress(
        texts, np.random.default_rng(0).random(len(texts)) < max(share, _FEWEST_TEXTS / max(len(texts), 1))
    ):
        yield _LONG_WORD.sub(r"\1 ", text) if len(text) > _LONGEST_WORD else text


def _encodable(text: str) -> str:
    """Rust takes no lone surrogate, which a Python string may hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _alphabet(texts: list[str], size: int) -> list[str]:
    """The characters to keep. The trainer sees a sample, and among equally rare ones would pick others in each run."""
    if len(characters := set("".join(texts)) - {" "}) < size - 1:
        return sorted(characters)
    counts = Counter("".join(texts).replace(" ", "").replace(_WORD_START, ""))
    return [_WORD_START, *sorted(counts, key=lambda character: (-counts[character], character))[: size - 1]]


def _tokenizer(**learnt: Any) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(unk_token=SPECIALS[UNK], **learnt))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Metaspace(_WORD_START), pre_tokenizers.Punctuation()]
    )
    return tokenizer
