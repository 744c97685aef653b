"""A text as one stream of tokens, which lives in a memory-mapped file when it is large."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.vocabulary import SPECIALS, UNK, Vocabulary
from recurra.tasks.lm.lexicon import LINE_END, UNKNOWN, Lexicon
from recurra.tasks.lm.reading import Block

MEMORY_BYTES = 1 << 26
_CODES_AT_ONCE = 1 << 22
_HELD_OUT_SHARE, _LEAST_HELD_OUT, _MOST_HELD_OUT = 0.03, 100, 50_000
_LEAST_STRETCH, _MOST_STRETCHES = 1_000, 10


@dataclass(frozen=True)
class Corpus:
    """`codes` index `distinct`, so a vocabulary can be chosen after one pass over the text; `ids` maps them to it.

    The first code is only context, a line's end where a text begins. Each of the others is a token to predict.
    """

    codes: np.ndarray
    distinct: list[str]
    ids: np.ndarray

    @classmethod
    def read(cls, blocks: Iterable[Block], pipeline: TextPipeline) -> "Corpus":
        numbers = {SPECIALS[UNK]: UNKNOWN, "\n": LINE_END}

        def encode(block: Block) -> np.ndarray:
            tokens = pipeline.split(block.lines)
            renumbered = np.array([numbers.setdefault(token, len(numbers)) for token in tokens.distinct], np.int32)
            ends = tokens.codes.offsets[1 : -1 if block.is_open else None]
            return np.insert(renumbered[tokens.codes.values], ends, LINE_END)

        codes = _stored(map(encode, blocks))
        return cls(codes, list(numbers), np.arange(len(numbers))).numbered_by(Lexicon(pipeline))

    def numbered_by(self, lexicon: Lexicon) -> "Corpus":
        ids = lexicon.ids(self.distinct).astype(np.int64)
        ids[LINE_END] = LINE_END
        return replace(self, ids=ids)

    def __len__(self) -> int:
        return len(self.codes) - 1

    def take(self, positions: np.ndarray | slice) -> np.ndarray:
        return self.ids[self.codes[positions]]

    def part(self, start: int, stop: int) -> "Corpus":
        return replace(self, codes=self.codes[start : stop + 1])

    def hold_out(self) -> tuple["Corpus", "Corpus | None"]:
        """The rest, and stretches from all through the text. Its end stays: that is most like the text to come."""
        size = int(np.clip(_HELD_OUT_SHARE * len(self), _LEAST_HELD_OUT, _MOST_HELD_OUT))
        if len(self) < 10 * size:
            return self, None
        count = int(np.clip(size // _LEAST_STRETCH, 1, _MOST_STRETCHES))
        length, middles = size // count, (2 * np.arange(count) + 1) * len(self) // (2 * count)
        cuts = [self._line_start(at + side * length // 2, length // 2) for at in middles.tolist() for side in (-1, 1)]
        parts = [self.codes[start + 1 : stop + 1] for start, stop in pairwise([0, *cuts, len(self)])]
        return replace(self, codes=_stored(parts[::2])), replace(self, codes=_stored(parts[1::2]))

    def _line_start(self, position: int, reach: int) -> int:
        """The first place from `position` on where a line begins, or `position` if none is within reach."""
        return position + int(np.argmax(self.codes[position : position + reach] == LINE_END))

    def counts(self, size: int) -> np.ndarray:
        """How often each id below `size` occurs."""
        return np.bincount(self.ids, self._code_counts(), size).astype(np.int64)

    def vocabulary(self, size: int | None, min_count: int) -> Vocabulary:
        """Commonest first, and ties by spelling."""
        counted = zip((-self._code_counts()).tolist()[LINE_END + 1 :], self.distinct[LINE_END + 1 :], strict=True)
        return Vocabulary(word for _, word in sorted(pair for pair in counted if -pair[0] >= min_count)[:size])

    def _code_counts(self) -> np.ndarray:
        counts = np.zeros(len(self.distinct), np.int64)
        np.add.at(counts, self.codes[1:], 1)  # it reads a mapped file a buffer at a time
        return counts

    def windows(self, streams: int, steps: int, offset: int) -> Iterator[np.ndarray]:
        """One pass, as ids (streams, steps + 1) from evenly spaced places. A window starts where the last one ended."""
        positions = offset + np.arange(streams)[:, None] * len(self) // streams + np.arange(steps + 1)
        for window in range(self.window_count(streams, steps)):
            yield self.take((positions + window * steps) % len(self) + 1)

    def window_count(self, streams: int, steps: int) -> int:
        return -(-len(self) // (streams * steps))


def _stored(parts: Iterable[np.ndarray]) -> np.ndarray:
    """A line's end and then the parts' int32 codes, as one array."""
    with tempfile.SpooledTemporaryFile(MEMORY_BYTES) as file:
        file.write(np.int32(LINE_END).tobytes())
        for part in parts:
            for start in range(0, len(part), _CODES_AT_ONCE):
                file.write(part[start : start + _CODES_AT_ONCE].tobytes())
        is_large = file.tell() > MEMORY_BYTES
        file.seek(0)
        return np.memmap(file, np.int32, "r") if is_large else np.frombuffer(file.read(), np.int32)
