"""Word vectors, from a file or from a model, and the questions asked of them."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from recurra.data.text.vector_files import read_vectors
from recurra.errors import InputError
from recurra.files import PathLike


class WordVectors:
    """`matrix`, shaped (words, width), has a row for each of `words`."""

    def __init__(self, words: Sequence[str], matrix: np.ndarray) -> None:
        self.words, self.matrix = list(words), np.asarray(matrix, np.float32)
        if self.matrix.ndim != 2 or len(self.matrix) != len(self.words):
            raise InputError(f"{len(self.words):,} words need as many rows of numbers, not shape {self.matrix.shape}.")
        if not (finite := np.isfinite(self.matrix).all(axis=1)).all():
            raise InputError(f"The vector of {self.words[finite.argmin()]!r} holds a value that is not finite.")

    @classmethod
    def load(cls, path: PathLike, words: Collection[str] | None = None) -> "WordVectors":
        """Read GloVe text, fastText `.vec` or word2vec binary. Given `words`, keep only those, in any letter case."""
        return cls(*read_vectors(path, words))

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return self.find(word) is not None

    def __getitem__(self, word: str) -> np.ndarray:
        return self.matrix[self._require(word)]

    def find(self, word: str) -> int | None:
        """The word's row; failing that, the first row that differs from it only in letter case."""
        return self._rows.get(word, self._rows.get(word.lower()))

    def similarity(self, first: str, second: str) -> float:
        """The cosine of the angle between two words."""
        return float(_unit(self[first]) @ _unit(self[second]))

    def nearest(self, word: str, count: int = 10) -> list[tuple[str, float]]:
        """The other words with the highest cosine, closest first."""
        own = self._require(word)
        cosines = self._directions @ self._directions[own]
        closest = [row for row in np.argsort(-cosines, kind="stable")[: count + 1] if row != own]
        return [(self.words[row], float(cosines[row])) for row in closest[:count]]

    def _require(self, word: str) -> int:
        if (row := self.find(word)) is None:
            raise InputError(f"{word!r} is not among the {len(self):,} words that have a vector.")
        return row

    @cached_property
    def _rows(self) -> dict[str, int]:
        last_first = list(enumerate(self.words))[::-1]  # so that the first of two spellings wins
        return {word.lower(): row for row, word in last_first} | {word: row for row, word in last_first}

    @cached_property
    def _directions(self) -> np.ndarray:
        return _unit(self.matrix)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
