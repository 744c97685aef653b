"""64-bit keys for tokens and n-grams, and a hash table that numbers them.

Model files store keys, so the arithmetic in `extend_key` can never change.
"""

from collections.abc import Sequence

import numpy as np

from recurra.data.text.ragged import Ragged
from recurra.jit import compiled

EMPTY_KEY = np.uint64(0x243F6A8885A308D3)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@compiled(inline="always")
def extend_key(key: np.uint64, item: np.uint64) -> np.uint64:
    """The key of a sequence with one more item."""
    mixed = (key + item) * _ODD
    return mixed ^ (mixed >> _HALF)


def code_points(strings: Sequence[str]) -> Ragged:
    joined = "".join(strings).encode("utf-32-le", "surrogatepass")
    return Ragged.from_lengths(np.frombuffer(joined, np.uint32), np.fromiter(map(len, strings), np.int64, len(strings)))


def string_keys(strings: Sequence[str]) -> np.ndarray:
    points = code_points(strings)
    return row_keys(points.values, points.offsets)


@compiled()
def row_keys(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """One key for each row of a `Ragged` of integers."""
    keys = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(keys)):
        key = EMPTY_KEY
        for value in values[offsets[row] : offsets[row + 1]]:
            key = extend_key(key, np.uint64(value))
        keys[row] = key
    return keys


class KeyTable:
    """Numbers keys 0, 1, 2, ... in order of first appearance."""

    _BLOCK = 1 << 18

    def __init__(self, keys: np.ndarray | None = None) -> None:
        self._count = 0
        self._keys = np.empty(0, np.uint64)
        self._slots = np.full(1, -1, np.int32)
        if keys is not None:
            self._reserve(len(keys))
            # Keys come from a model file. Hashes fill at most half of any stretch; chosen ones could take hours.
            if np.bincount((keys.view(np.int64) & (len(self._slots) - 1)) >> 10).max(initial=0) > 768:
                raise ValueError("These keys are no hashes")
            self.add(keys)

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: self._count]

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Each key's number, new keys included."""
        numbers = np.empty(len(keys), np.int32)
        for start in range(0, len(keys), self._BLOCK):  # in blocks, so the table grows with the distinct keys only
            block = slice(start, start + self._BLOCK)
            self._reserve(self._count + len(keys[block]))
            self._count = _probe(self._slots, self._keys, self._count, keys[block], numbers[block], True)
        return numbers

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's number, or -1."""
        numbers = np.empty(len(keys), np.int32)
        _probe(self._slots, self._keys, self._count, keys, numbers, False)
        return numbers

    def _reserve(self, count: int) -> None:
        if count > len(self._keys):
            known, capacity = self.keys, 1 << count.bit_length()
            self._keys, self._slots = np.empty(capacity, np.uint64), np.full(2 * capacity, -1, np.int32)
            _probe(self._slots, self._keys, 0, known, np.empty(len(known), np.int32), True)


@compiled()
def _probe(slots: np.ndarray, known: np.ndarray, count: int, keys: np.ndarray, numbers: np.ndarray, add: bool) -> int:
    mask = len(slots) - 1
    # A first pass without branches lets the processor wait for many cache misses at once.
    for index in range(len(keys)):
        numbers[index] = slots[np.int64(keys[index]) & mask]
    for index in range(len(keys)):
        key, number = keys[index], numbers[index]
        if number >= 0 and known[number] == key:
            continue
        slot = np.int64(key) & mask
        while slots[slot] >= 0 and known[slots[slot]] != key:
            slot = (slot + 1) & mask
        if add and slots[slot] < 0:
            slots[slot], known[count] = count, key
            count += 1
        numbers[index] = slots[slot]
    return count
