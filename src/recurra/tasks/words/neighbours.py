"""The questions that any text model's embeddings can answer."""

from torch import Tensor

from recurra.data.text.vectors import WordVectors
from recurra.tasks.base import Task


class TaskWithEmbeddings(Task):
    def word_vectors(self) -> WordVectors:
        """A copy of the model's embeddings."""
        self._require_fitted()
        words, rows = self._embedded_words()
        return WordVectors(words, rows[: len(words)].detach().cpu().numpy().copy())

    def nearest(self, word: str, count: int = 10) -> list[tuple[str, float]]:
        """The words whose embeddings are closest to this one's, with their cosines."""
        return self.word_vectors().nearest(word, count)

    def similarity(self, first: str, second: str) -> float:
        """The cosine between two words' embeddings."""
        return self.word_vectors().similarity(first, second)

    def _embedded_words(self) -> tuple[list[str], Tensor]:
        """The vocabulary without its special tokens, and the embeddings from its first word on."""
        raise NotImplementedError
