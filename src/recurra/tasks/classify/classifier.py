"""`TextClassifier`."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recurra.data.text.ngrams import NgramIndex, patterns_up_to
from recurra.data.text.ragged import Ragged, training_batches
from recurra.data.text.vocabulary import Vocabulary
from recurra.errors import InputError
from recurra.options import as_tuple
from recurra.tasks.classify import recipe as recipes
from recurra.tasks.classify.blend import fit_blend
from recurra.tasks.classify.evidence import Evidence, add_counts, contributions
from recurra.tasks.classify.examples import Examples
from recurra.tasks.classify.labels import Labels
from recurra.tasks.classify.linear import LinearModel
from recurra.tasks.classify.metrics import classification_scores
from recurra.tasks.classify.network import ClassifierNetwork
from recurra.tasks.classify.options import ClassifierOptions
from recurra.tasks.classify.voters import Encoded, Voters
from recurra.tasks.words.embedding import WordEmbedding
from recurra.tasks.words.inputs import as_texts
from recurra.tasks.words.task import WordTask
from recurra.training import Check, Objective

_VOCABULARY_SIZE = 30_000
_TEXTS_AT_ONCE = 10_000


class TextClassifier(ClassifierOptions, WordTask):
    """Sorts texts into classes, or gives each any number of labels.

    After `fit`: `classes_`, `history_`, `notes_`, and `held_out_`, which is `evaluate` on the held-out texts.
    """

    _estimator_type = "classifier"
    held_out_: dict[str, Any] | None

    def fit(self, texts: Any, labels: Any, valid: tuple[Any, Any] | None = None) -> Self:
        """`labels` has one label for each text, a list of labels for each, or a 0/1 matrix of texts by classes."""
        with self._fitting():
            if not as_tuple(self.pooling):
                raise InputError("pooling must name at least one way to pool.")
            examples = Examples.read(texts, labels, valid, self, self.notes_)
            training_tokens = examples.tokens.take(examples.train)
            min_count = self.min_count or (2 if self.ngrams and self.vectors is None and examples.given > 500 else 1)
            pipeline = examples.pipeline.with_vocabulary(
                training_tokens, self.vocab_size or _VOCABULARY_SIZE, min_count
            )
            pretrained = self._pretrained(pipeline.vocabulary, training_tokens)
            self._labels, self._voters = examples.labels, Voters(pipeline)
            encoded = Encoded(pipeline.vocabulary.encode(examples.tokens), self._index_ngrams(examples))
            own = contributions(examples.memberships[: examples.given], examples.copies)
            self._learn_ngrams(examples, encoded, own, examples.train)
            plans = self._plan_networks(examples, pretrained.matrix.shape[1] if pretrained else None)
            self._voters.networks = [ClassifierNetwork(p.shape, self.cell).to(self._device()).eval() for p in plans]
            self._start_from(pretrained)
            self._train_networks(plans, examples, encoded, own)
            self._calibrate(examples, encoded)
            if len(examples.train) < examples.given:  # the hold-out has done its job, and its n-grams are worth having
                self._learn_ngrams(examples, encoded, own, np.arange(examples.given))
        return self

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
        actual = self._labels.as_classes(Labels.read(labels, len(probabilities))[1])
        return classification_scores(actual, self._labels.decide(probabilities), self._labels)

    def score(self, texts: Any, labels: Any) -> float:
        """Accuracy."""
        return self.evaluate(texts, labels)["accuracy"]

    def _index_ngrams(self, examples: Examples) -> Ragged | None:
        """Held-out texts are indexed too, but an n-gram says nothing until enough counted texts have it."""
        if not self.ngrams:
            return None
        capacity, threads = recipes.ngram_capacity(len(examples.labels.classes)), torch.get_num_threads()
        self._voters.index, ngrams = NgramIndex.fit(examples.tokens, patterns_up_to(self.ngrams), capacity, threads)
        return ngrams

    def _learn_ngrams(self, examples: Examples, encoded: Encoded, own: np.ndarray, rows: np.ndarray) -> None:
        voters = self._voters
        if voters.index is None or encoded.ngrams is None:
            return
        counts = np.zeros((len(voters.index), own.shape[1]), np.float32)
        add_counts(counts, encoded.ngrams, rows[np.unique(examples.copies[rows], return_index=True)[1]], own)
        voters.evidence = Evidence(counts, voters.index.min_texts, recipes.smoothing(examples.given))
        voters.linear = LinearModel.fit(
            encoded.ngrams, rows, examples.targets, examples.weights, voters.evidence, self.seed
        )

    def _plan_networks(self, examples: Examples, vector_size: int | None) -> list[recipes.Recipe]:
        """A network that has the counts makes little use of embeddings, so pretrained ones get a second network."""
        index, classes = self._voters.index, len(examples.labels.classes)
        lengths = examples.tokens.codes.lengths[examples.train]
        sizes = {"vocabulary_size": len(self._voters.pipeline.vocabulary), "outputs": examples.labels.outputs}
        plans = []
        if index and classes <= recipes.MAX_CLASSES_WITH_EVIDENCE:
            plans.append(
                recipes.choose_recipe(self, lengths, evidence_size=len(index.patterns) * (classes + 1), **sizes)
            )
        if vector_size or not plans:
            plans.append(recipes.choose_recipe(self, lengths, vector_size=vector_size, **sizes))
        return plans

    def _train_networks(self, plans: list[recipes.Recipe], examples: Examples, texts: Encoded, own: np.ndarray) -> None:
        track_pairs = self._pair_tracker(self.lowercase)
        for number, (plan, network) in enumerate(zip(plans, self._voters.networks, strict=True), 1):
            if self.history_.interrupted:
                del self._voters.networks[number - 1 :]
                break
            is_last = number == len(plans)
            on_check: Callable[[Check], None] | None = track_pairs if is_last else None
            objective = self._objective(network, plan, examples, texts, own)
            share = 0.9 if is_last else 0.3
            self._train(network, objective, plan.optimization, plan.budget, time_share=share, on_check=on_check)

    def _objective(
        self, network: ClassifierNetwork, plan: recipes.Recipe, examples: Examples, texts: Encoded, own: np.ndarray
    ) -> Objective:
        targets, weights = (torch.from_numpy(a).to(self._device()) for a in (examples.targets, examples.weights))

        def batches(rng: np.random.Generator) -> Iterator[np.ndarray]:
            for batch in training_batches(texts.ids.lengths[examples.train], plan.batch_size, rng):
                yield examples.train[batch]

        def log_loss(logits: Tensor, rows: np.ndarray) -> Tensor:
            if examples.labels.exclusive:
                return functional.cross_entropy(logits, targets[rows] * weights[rows])
            return functional.binary_cross_entropy_with_logits(logits, targets[rows], weights[rows]) * logits.shape[1]

        def validate() -> float:
            logits = torch.from_numpy(self._voters.network_logits(network, texts, examples.held))
            return float(log_loss(logits.to(targets.device), examples.held))

        def loss(rows: np.ndarray) -> Tensor:
            return log_loss(self._voters.run(network, texts, rows, own[rows]), rows)

        return Objective(batches, loss, validate if len(examples.held) else None)

    def _calibrate(self, examples: Examples, encoded: Encoded) -> None:
        voters, labels, held = self._voters, examples.labels, examples.held
        voters.factors, self.held_out_ = voters.usual_factors(), None
        if not len(held):
            self.notes_.append("There were too few texts to hold any out, so the probabilities are not calibrated.")
            return
        votes = voters.votes(encoded, held)
        voters.factors = fit_blend(
            votes, examples.targets[held], examples.weights[held], voters.factors, exclusive=labels.exclusive
        )
        predicted = labels.decide(labels.probabilities(votes @ voters.factors))
        self.held_out_ = classification_scores([examples.label_rows[row] for row in held], predicted, labels)

    def _words(self) -> tuple[Vocabulary, WordEmbedding]:
        return self._voters.pipeline.vocabulary, self._voters.networks[-1].embedding

    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        state, arrays = self._voters.to_state()
        return {**state, **self._word_state(), "classes": self._labels.classes, "form": self._labels.form}, arrays

    def _restore(self, state: dict[str, Any], arrays: dict[str, Tensor]) -> None:
        self._labels, self.held_out_ = Labels(state["classes"], state["form"]), None
        self._voters = Voters.from_state(state, arrays, self.cell, self._device())
        self._restore_word_state(state)
