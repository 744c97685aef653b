"""Cuts texts into words or characters, making a Python string only for each distinct token."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

import numpy as np

from recurra.data.text.keys import EMPTY_KEY, KeyTable, code_points, extend_key
from recurra.data.text.ragged import Ragged
from recurra.jit import compiled

_UNSEEN, _GAP, _JOINS, _ALONE = range(4)
_BLOCK_CHARACTERS = 1 << 20
# Scripts written without spaces between words. Each of their characters is a token.
_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_OPENING, _CLOSING = frozenset("([{'’-/¿¡"), frozenset(".,;:!?%)]}'’-/，！？；：")


@dataclass(frozen=True)
class Tokens:
    """Tokenised texts: `codes` has a row for each text, and its values index `distinct`."""

    distinct: list[str]
    codes: Ragged

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[str]]) -> "Tokens":
        numbers = {token: number for number, token in enumerate(dict.fromkeys(chain.from_iterable(rows)))}
        codes = np.fromiter(map(numbers.__getitem__, chain.from_iterable(rows)), np.int32)
        return cls(list(numbers), Ragged.from_lengths(codes, [len(row) for row in rows]))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> list[str]:
        return [self.distinct[code] for code in self.codes[row]]

    def take(self, rows: np.ndarray, max_length: int | None = None) -> "Tokens":
        return Tokens(self.distinct, self.codes.take(rows, max_length))

    def without(self, dropped: frozenset[str]) -> "Tokens":
        kept = np.array([token not in dropped for token in self.distinct], bool)
        return Tokens(self.distinct, self.codes.keep(kept[self.codes.values]))

    def counts(self) -> np.ndarray:
        """How often each of `distinct` occurs; 0 for those left over from rows that were not taken."""
        counts = np.zeros(len(self.distinct), np.int64)
        np.add.at(counts, self.codes.values, 1)  # `bincount` would first copy the codes in 64 bits
        return counts


def split_texts(texts: Iterable[str], rule: str) -> Tokens:
    """`rule` is "word" (runs of letters and digits; other marks stand alone), "space" or "char"."""
    table, distinct = KeyTable(), list[str]()
    codes, lengths = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
    for block in _blocks(texts):
        points = code_points(block)
        keys, spans, counts = _scan(points.values, points.offsets, _roles_for(points.values, rule))
        numbers = table.add(keys)
        joined = "".join(block)
        distinct += [joined[start:end] for start, end in spans[_first_uses(numbers, len(distinct))].tolist()]
        codes.append(numbers)
        lengths.append(counts)
    return Tokens(distinct, Ragged.from_lengths(np.concatenate(codes), np.concatenate(lengths)))


def join_words(words: Sequence[str]) -> str:
    """Readable text from the tokens of the "word" rule, which does not record where the spaces were."""
    parts = list(words[:1])
    for before, word in pairwise(words):
        tight = word in _CLOSING or before in _OPENING or _is_unspaced(before[-1]) or _is_unspaced(word[0])
        parts.append(word if tight else f" {word}")
    return "".join(parts)


def _blocks(texts: Iterable[str]) -> Iterator[list[str]]:
    block, size = [], 0
    for text in texts:
        block.append(text)
        size += len(text)
        if size >= _BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    yield block


def _first_uses(numbers: np.ndarray, first_new: int) -> np.ndarray:
    """Where each number from `first_new` up first appears, given that they appear in order."""
    new = np.flatnonzero(numbers >= first_new)
    return new[np.diff(np.maximum.accumulate(numbers[new]), prepend=-1) > 0]


@cache
def _role_table(rule: str) -> np.ndarray:
    return np.full(0x110000, _UNSEEN, np.uint8)


def _roles_for(points: np.ndarray, rule: str) -> np.ndarray:
    """Each code point's role. The table fills as characters turn up: all of Unicode would take a second."""
    table = _role_table(rule)
    roles = table.take(points)
    if roles.all():
        return roles
    for point in np.flatnonzero(np.bincount(points[roles == _UNSEEN])).tolist():
        table[point] = _role(chr(point), rule)
    return table.take(points)


def _role(character: str, rule: str) -> int:
    if rule == "char":
        return _ALONE
    if character.isspace():
        return _GAP
    if rule == "space":
        return _JOINS
    in_word = unicodedata.category(character)[0] in "LMN"  # M: the vowel signs of Indic scripts, which `\w` omits
    return _JOINS if in_word and not _is_unspaced(character) else _ALONE


def _is_unspaced(character: str) -> bool:
    return unicodedata.name(character, "").startswith(_UNSPACED)


@compiled()
def _scan(points: np.ndarray, offsets: np.ndarray, roles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each token's key and (start, end), and the number of tokens in each text."""
    keys, spans = np.empty(len(points), np.uint64), np.empty((len(points), 2), np.int64)
    counts, found = np.zeros(len(offsets) - 1, np.int64), 0
    for text in range(len(counts)):
        at, end = offsets[text], offsets[text + 1]
        while at < end:
            start, key = at, extend_key(EMPTY_KEY, np.uint64(points[at]))
            at += 1
            if roles[start] == _GAP:
                continue
            while roles[start] == _JOINS and at < end and roles[at] == _JOINS:
                key = extend_key(key, np.uint64(points[at]))
                at += 1
            keys[found], spans[found, 0], spans[found, 1] = key, start, at
            found += 1
            counts[text] += 1
    return keys[:found], spans[:found], counts
