"""A text as one stream of tokens, which lives in a memory-mapped file when it is large."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.vocabulary import SPECIALS, UNK, Vocabulary
from recurra.tasks.lm.lexicon import LINE_END, UNKNOWN, Lexicon
from recurra.tasks.lm.reading import Block

MEMORY_BYTES = 1 << 26
_COUNTING_BLOCK = 1 << 22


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
        with tempfile.SpooledTemporaryFile(MEMORY_BYTES) as file:
            file.write(np.int32(LINE_END).tobytes())
            for lines, is_open in blocks:
                tokens = pipeline.split(lines)
                renumbered = np.array([numbers.setdefault(token, len(numbers)) for token in tokens.distinct], np.int32)
                ends = tokens.codes.offsets[1 : -1 if is_open else None]
                file.write(np.insert(renumbered[tokens.codes.values], ends, LINE_END).tobytes())
            is_large = file.tell() > MEMORY_BYTES
            file.seek(0)
            codes = np.memmap(file, np.int32, "r") if is_large else np.frombuffer(file.read(), np.int32)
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

    def line_start_near(self, position: int, reach: int) -> int:
        """The first place from `position` on where a line begins, or `position` if none is within reach."""
        return position + int(np.argmax(self.codes[position : position + reach + 1] == LINE_END))

    def counts(self, size: int) -> np.ndarray:
        """How often each id below `size` occurs."""
        return np.bincount(self.ids, self._code_counts(), size).astype(np.int64)

    def vocabulary(self, size: int | None, min_count: int) -> Vocabulary:
        """Commonest first, and ties by spelling."""
        counted = zip((-self._code_counts()).tolist()[LINE_END + 1 :], self.distinct[LINE_END + 1 :], strict=True)
        return Vocabulary(word for _, word in sorted(pair for pair in counted if -pair[0] >= min_count)[:size])

    def _code_counts(self) -> np.ndarray:
        counts = np.zeros(len(self.distinct), np.int64)
        for start in range(1, len(self.codes), _COUNTING_BLOCK):
            counts += np.bincount(self.codes[start : start + _COUNTING_BLOCK], minlength=len(counts))
        return counts

    def windows(self, streams: int, steps: int, offset: int) -> Iterator[np.ndarray]:
        """One pass, as ids (streams, steps + 1) from evenly spaced places. A window starts where the last one ended."""
        positions = offset + np.arange(streams)[:, None] * len(self) // streams + np.arange(steps + 1)
        for window in range(self.window_count(streams, steps)):
            yield self.take((positions + window * steps) % len(self) + 1)

    def window_count(self, streams: int, steps: int) -> int:
        return -(-len(self) // (streams * steps))
