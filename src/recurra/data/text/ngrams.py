"""The n-grams that end at each token, numbered."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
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
KeyMaker = Callable[[Pattern], Iterator[tuple[int, np.ndarray]]]  # blocks of whole texts: the first token, and the keys

_DIGIT = re.compile(r"\d")
_STEM_LETTERS = 4
_FEWEST_TOKENS_FOR_THREADS = 50_000
_SURVEYED_EXCESS = 8  # times as many n-grams as the index has room for
_SAMPLED = 32  # one n-gram in this many
_MOST_SLOTS, _SATURATED = 1 << 24, 255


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
        encoded = np.empty((len(patterns), len(tokens.codes.values)), np.int32)
        least = 1
        bounds: Sequence[np.ndarray] = [np.empty(0, np.uint8)] * len(patterns)
        if encoded.size > _SURVEYED_EXCESS * size:
            bounds, samples = zip(*_each(partial(_survey, keys_of, offsets), patterns, tokens, threads), strict=True)
            room = size / _SAMPLED
            least = min(_min_texts(samples, room + 6 * room**0.5), _SATURATED)  # six standard errors on the safe side

        def tally(row: int) -> tuple[np.ndarray, np.ndarray]:
            table, bound = KeyTable(), bounds[row]
            for start, keys in keys_of(patterns[row]):
                numbers = encoded[row, start : start + len(keys)]
                likely = np.flatnonzero(bound.take(_slots(keys, bound)) >= least) if least > 1 else slice(None)
                numbers[:] = -1
                numbers[likely] = table.add(keys[likely])
            return table.keys, _count_first_uses(encoded[row], offsets, len(table))

        keys, text_counts = zip(*_each(tally, range(len(patterns)), tokens, threads), strict=True)
        min_texts, kept_keys = max(_min_texts(text_counts, size), least), list[np.ndarray]()
        for numbers, all_keys, counts in zip(encoded, keys, text_counts, strict=True):
            kept = np.flatnonzero(counts >= min_texts)
            renumbered = np.zeros(len(counts) + 1, np.int32)
            renumbered[kept + 1] = 1 + sum(map(len, kept_keys)) + np.arange(len(kept))
            _renumber(numbers, renumbered)
            kept_keys.append(all_keys[kept])
        return cls(patterns, np.concatenate(kept_keys), min_texts), Ragged(encoded.view(np.uint32).T, offsets)

    def encode(self, tokens: Tokens, threads: int) -> Ragged:
        """Values are shaped (tokens, patterns), and stored a pattern at a time. Unsigned numbers index faster."""
        keys_of, offsets = _key_maker(tokens), tokens.codes.offsets
        encoded = np.empty((len(self.patterns), len(tokens.codes.values)), np.int32)

        def fill(row: int) -> None:
            for start, keys in keys_of(self.patterns[row]):
                encoded[row, start : start + len(keys)] = self.table.find(keys)
            _count_first_uses(encoded[row], offsets, len(self.table))

        _each(fill, range(len(self.patterns)), tokens, threads)
        return Ragged(encoded.view(np.uint32).T, offsets)


@compiled()
def gather_known(ngrams: np.ndarray, start: int, stop: int, room: np.ndarray) -> np.ndarray:
    """One text's numbers out of (patterns, tokens), without the zeros, which are about half. `room` takes them."""
    text, count = ngrams[:, start:stop], np.uint64(0)
    for step in range(stop - start):  # across the patterns, so that their cache misses overlap
        for pattern in range(len(text)):
            room[count] = ngram = text[pattern, step]
            count += np.uint64(ngram != 0)
    return room[:count]


def room_for_text(ngrams: Ragged) -> np.ndarray:
    return np.empty(ngrams.values.shape[1] * ngrams.lengths.max(initial=0), ngrams.values.dtype)


def _min_texts(text_counts: Sequence[np.ndarray], size: float) -> int:
    """The least number of texts that at most `size` n-grams are in."""
    at_least = np.cumsum(np.bincount(np.concatenate(text_counts), minlength=2)[::-1])[::-1]
    return 1 + int(np.sum(at_least[1:] > size))


def _survey(keys_of: KeyMaker, offsets: np.ndarray, pattern: Pattern) -> tuple[np.ndarray, np.ndarray]:
    """Most n-grams of a large corpus are too rare to keep, and this spares them a place in a hash table.

    It gives a bound on each one's count, at its `_slots`, and the texts that hold each of a fair sample of them.
    """
    bound, sample = np.zeros(min(1 << int(offsets[-1]).bit_length(), _MOST_SLOTS), np.uint8), KeyTable()
    places, numbers = [], []
    for start, keys in keys_of(pattern):
        _count_up(bound, _slots(keys, bound))
        sampled = np.flatnonzero(keys < np.uint64(2**64 // _SAMPLED))
        places.append(start + sampled)
        numbers.append(sample.add(keys[sampled]))
    sample_offsets = np.searchsorted(np.concatenate(places), offsets)
    return bound, _count_first_uses(np.concatenate(numbers), sample_offsets, len(sample))


def _slots(keys: np.ndarray, bound: np.ndarray) -> np.ndarray:
    return keys.view(np.int64) & (len(bound) - 1)


def _each(job: Callable[[Any], Any], items: Iterable[Any], tokens: Tokens, threads: int) -> list[Any]:
    if threads == 1 or len(tokens.codes.values) < _FEWEST_TOKENS_FOR_THREADS:
        return list(map(job, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(job, items))


def _key_maker(tokens: Tokens) -> KeyMaker:
    words = string_keys(tokens.distinct)
    stems = ~string_keys([_stem(word) for word in tokens.distinct])  # inverted, so a short word is not its own stem
    blocks = list(tokens.codes.blocks())

    def keys_of(pattern: Pattern) -> Iterator[tuple[int, np.ndarray]]:
        token_keys, reaches = stems if pattern == STEM else words, np.array(pattern or (0,))
        for start, block in blocks:
            yield start, _ngram_keys(block.values, block.offsets, token_keys, reaches)

    return keys_of


def _stem(word: str) -> str:
    if word.isalpha():
        return word[:_STEM_LETTERS]
    return _DIGIT.sub("0", word if word.isdigit() else word[:_STEM_LETTERS])


@compiled()
def _ngram_keys(codes: np.ndarray, offsets: np.ndarray, token_keys: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    keys, own = np.empty(len(codes), np.uint64), np.empty(len(codes), np.uint64)
    for at in range(len(codes)):
        keys[at], own[at] = pattern[-1], token_keys[np.uint32(codes[at])]
    for back in pattern:
        for text in range(len(offsets) - 1):
            start, stop = offsets[text], offsets[text + 1]
            for at in range(start, min(start + back, stop)):
                keys[at] = extend_key(keys[at], EMPTY_KEY)
            later, earlier = keys[start + back : stop], own[start:stop]
            for at in range(len(later)):  # free of branches, so it is vectorised
                later[at] = extend_key(later[at], earlier[at])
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
def _renumber(numbers: np.ndarray, table: np.ndarray) -> None:
    """`np.take` in place, without its copy of the 32-bit `numbers` in 64 bits."""
    for at in range(len(numbers)):
        numbers[at] = table[numbers[at]]


@compiled()
def _count_up(counts: np.ndarray, slots: np.ndarray) -> None:
    for slot in slots:
        counts[slot] = min(counts[slot] + 1, _SATURATED)
