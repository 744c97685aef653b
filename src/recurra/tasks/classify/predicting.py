"""What a fitted classifier does, whether torch or an exported graph runs its networks."""

from typing import Any

import numpy as np

from recurra.errors import InputError
from recurra.tasks.classify.labels import Labels
from recurra.tasks.classify.metrics import classification_scores
from recurra.tasks.classify.tally import Tally
from recurra.tasks.predictor import Predictor
from recurra.tasks.words.inputs import as_texts

_TEXTS_AT_ONCE = 10_000


class Classifying(Predictor):
    _labels: Labels
    _voters: Tally

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self._labels.classes)

    def predict_proba(self, texts: Any) -> np.ndarray:
        """(texts, classes), in the order of `classes_`."""
        self._require_fitted()
        texts, voters = as_texts(texts), self._voters
        logits = np.empty((len(texts), self._labels.outputs))
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            part = slice(start, start + _TEXTS_AT_ONCE)
            logits[part] = voters.logits(voters.pipeline.split(texts[part]))
        return self._labels.probabilities(logits)

    def predict(self, texts: Any) -> Any:
        """Labels in the form that `fit` was given: an array, a list of lists, or a 0/1 matrix."""
        probabilities = self.predict_proba(texts)
        if self._labels.form == "single":
            return self.classes_[probabilities.argmax(axis=1)]
        return self._labels.decide(probabilities) if self._labels.form == "sets" else (probabilities > 0.5).astype(int)

    def decide(self, probabilities: np.ndarray) -> list[list[Any]]:
        """The label or labels that each row of `predict_proba` stands for."""
        return self._labels.decide(probabilities)

    def evaluate(self, texts: Any, labels: Any) -> dict[str, Any]:
        """Accuracy, precision, recall and F1 overall and by label, and the confusion matrix (rows are the truth)."""
        probabilities = self.predict_proba(texts)
        if not len(probabilities):
            raise InputError("There are no texts to evaluate on.")
        actual = self._labels.read_more(labels, len(probabilities))[1]
        return classification_scores(actual, self._labels.decide(probabilities), self._labels)

    def score(self, texts: Any, labels: Any) -> float:
        """Accuracy."""
        return self.evaluate(texts, labels)["accuracy"]
