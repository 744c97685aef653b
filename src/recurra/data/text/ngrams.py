"""The n-grams that end at each token, numbered."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from recurra.data.text.keys import EMPTY_KEY, KeyTable, extend_key, string_keys
from recurra.data.text.ragged import Ragged
from recurra.data.text.splitting import Tokens
from recurra.jit import compiled

# A pattern lists how far back each of an n-gram's tokens lies: (0, 1) is a bigram, and (0, 2) one with a gap.
Pattern = tuple[int, ...]
STEM: Pattern = ()  # the token's first letters; for a number, how many digits it has

_DIGIT = re.compile(r"\d")
_STEM_LETTERS = 4
_FEWEST_TOKENS_FOR_THREADS = 50_000


def patterns_up_to(length: int) -> list[Pattern]:
    runs = [tuple(range(size)) for size in range(1, length + 1)]
    return [STEM, *runs, *((0, reach) for reach in range(2, length))]


class NgramIndex:
    """Numbers n-grams from 1. Encoded, a token holds one number for each pattern.

    0 stands for an n-gram that is not in the index, or that has already occurred in the same text.
    """

    def __init__(self, patterns: Iterable[Iterable[int]], keys: np.ndarray, min_texts: int) -> None:
        self.patterns = [tuple(pattern) for pattern in patterns]
        self.table = KeyTable(keys)
        self.min_texts = min_texts

    def __len__(self) -> int:
        return len(self.table) + 1

    @classmethod
    def fit(cls, tokens: Tokens, patterns: list[Pattern], size: int, threads: int) -> tuple["NgramIndex", Ragged]:
        """Index the n-grams found in the most texts, at most `size` of them. Returns the encoded texts too."""
        keys_of, offsets = _key_maker(tokens), tokens.codes.offsets

        def tally(pattern: Pattern) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            table = KeyTable()
            numbers = table.add(keys_of(pattern))
            return numbers, table.keys, _count_first_uses(numbers, offsets, len(table))

        columns, keys, text_counts = zip(*_each(tally, patterns, tokens, threads), strict=True)
        at_least = np.cumsum(np.bincount(np.concatenate(text_counts), minlength=2)[::-1])[::-1]
        min_texts = 1 + int(np.sum(at_least[1:] > size))
        encoded, kept_keys = np.empty((len(patterns), len(columns[0])), np.uint32), list[np.ndarray]()
        for row, column, all_keys, counts in zip(encoded, columns, keys, text_counts, strict=True):
            kept = np.flatnonzero(counts >= min_texts)
            renumbered = np.zeros(len(counts) + 1, np.int32)
            renumbered[kept + 1] = 1 + sum(map(len, kept_keys)) + np.arange(len(kept))
            _look_up(renumbered, column, row)
            kept_keys.append(all_keys[kept])
        return cls(patterns, np.concatenate(kept_keys), min_texts), Ragged(encoded.T, offsets)

    def encode(self, tokens: Tokens, threads: int) -> Ragged:
        """Values are shaped (tokens, patterns), and stored a pattern at a time. Unsigned numbers index faster."""
        keys_of, offsets = _key_maker(tokens), tokens.codes.offsets
        encoded = np.empty((len(self.patterns), len(tokens.codes.values)), np.int32)

        def fill(row: int) -> None:
            encoded[row] = self.table.find(keys_of(self.patterns[row]))
            _count_first_uses(encoded[row], offsets, len(self.table))

        _each(fill, range(len(self.patterns)), tokens, threads)
        return Ragged(encoded.view(np.uint32).T, offsets)


def _each(job: Callable[[Any], Any], items: Iterable[Any], tokens: Tokens, threads: int) -> list[Any]:
    if threads == 1 or len(tokens.codes.values) < _FEWEST_TOKENS_FOR_THREADS:
        return list(map(job, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(job, items))


def _key_maker(tokens: Tokens) -> Callable[[Pattern], np.ndarray]:
    words = string_keys(tokens.distinct)
    stems = ~string_keys([_stem(word) for word in tokens.distinct])  # inverted, so a short word is not its own stem
    keys = partial(_ngram_keys, tokens.codes.values, tokens.codes.offsets)
    return lambda pattern: keys(stems if pattern == STEM else words, np.array(pattern or (0,)))


def _stem(word: str) -> str:
    if word.isalpha():
        return word[:_STEM_LETTERS]
    return _DIGIT.sub("0", word if word.isdigit() else word[:_STEM_LETTERS])


@compiled()
def _ngram_keys(codes: np.ndarray, offsets: np.ndarray, token_keys: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    keys = np.empty(len(codes), np.uint64)
    for text in range(len(offsets) - 1):
        own_codes, own_keys = codes[offsets[text] : offsets[text + 1]], keys[offsets[text] : offsets[text + 1]]
        own_keys[:] = np.uint64(pattern[-1])
        for back in pattern:
            for at in range(len(own_codes)):
                own_keys[at] = extend_key(own_keys[at], token_keys[own_codes[at - back]] if at >= back else EMPTY_KEY)
    return keys


@compiled()
def _count_first_uses(numbers: np.ndarray, offsets: np.ndarray, size: int) -> np.ndarray:
    """How many texts use each number. In place, adds 1 to a number's first use in each text and zeroes the others."""
    seen = np.zeros((size + 1, 2), np.int32)  # the last text that used it, and how many did: one cache line
    for text in range(1, len(offsets)):
        for at in range(offsets[text - 1], offsets[text]):
            number = numbers[at] + 1
            is_first = seen[number, 0] != text
            seen[number, 0] = text
            seen[number, 1] += is_first
            numbers[at] = number * is_first
    return seen[1:, 1].copy()


@compiled()
def _look_up(table: np.ndarray, numbers: np.ndarray, out: np.ndarray) -> None:
    """`np.take`, without its copy of the 32-bit `numbers` in 64 bits."""
    for at in range(len(numbers)):
        out[at] = table[numbers[at]]
