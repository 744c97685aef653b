"""What a fitted tagger does, whether torch or an exported graph runs its network."""

from typing import Any

import numpy as np

from recurra.data.text.ragged import scoring_batches
from recurra.data.text.splitting import Tokens
from recurra.tasks.predictor import Predictor
from recurra.tasks.tag.encoding import Batch, SentenceEncoder, as_rows, as_tagged
from recurra.tasks.tag.metrics import tagging_scores

_SCORING_TOKENS = 4_096


class Tagging(Predictor):
    tags_: list[str]
    _encoder: SentenceEncoder

    def predict(self, sentences: Any) -> list[list[str]]:
        """A tag for each word of each sentence."""
        self._require_fitted()
        encoded = self._encoder.encode(Tokens.from_lists(as_rows(sentences, "sentences")))
        lengths, names = encoded.codes.lengths, np.array(self.tags_, object)
        predicted: list[list[str]] = [[] for _ in lengths]
        spoken = np.flatnonzero(lengths)
        for rows in (spoken[batch] for batch in scoring_batches(lengths[spoken], _SCORING_TOKENS)):
            for row, path in zip(rows, names[self._best_paths(encoded.batch(rows))].tolist(), strict=True):
                predicted[row] = path[: lengths[row]]
        return predicted

    def evaluate(self, sentences: Any, tags: Any) -> dict[str, Any]:
        """Token accuracy, and precision, recall and F1 overall and by label; for span tags these count whole spans."""
        sentences, tags = as_tagged(sentences, tags)
        return tagging_scores(tags, self.predict(sentences), self.tags_)

    def score(self, sentences: Any, tags: Any) -> float:
        """Token accuracy."""
        return self.evaluate(sentences, tags)["accuracy"]

    def _best_paths(self, batch: Batch) -> np.ndarray:
        """The number of each word's tag. Shape (sentences, steps)."""
        raise NotImplementedError
