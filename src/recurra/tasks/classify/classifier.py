"""`TextClassifier`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from torch import Tensor

from recurra.data.text.pipeline import TextPipeline, stop_words_of
from recurra.data.text.vectors import WordVectors
from recurra.data.text.vocabulary import Vocabulary
from recurra.errors import InputError
from recurra.options import as_tuple
from recurra.tasks.classify.blend import fit_blend
from recurra.tasks.classify.counting import Counting
from recurra.tasks.classify.examples import Examples
from recurra.tasks.classify.fine_tuning import Start
from recurra.tasks.classify.labels import Labels
from recurra.tasks.classify.metrics import classification_scores
from recurra.tasks.classify.network import ClassifierNetwork
from recurra.tasks.classify.objective import objective_for
from recurra.tasks.classify.options import ClassifierOptions
from recurra.tasks.classify.predicting import Classifying
from recurra.tasks.classify.recipe import NetworkPlan, Recipe
from recurra.tasks.classify.voters import Encoded, Voters
from recurra.tasks.words.embedding import WordEmbedding
from recurra.tasks.words.growth import growth_note
from recurra.tasks.words.task import WordTask


class TextClassifier(ClassifierOptions, WordTask, Classifying):
    """Sorts texts into classes, or gives each any number of labels.

    After `fit`: `classes_`, `history_`, `notes_`, and `held_out_`, which is `evaluate` on the held-out texts.
    """

    _estimator_type = "classifier"
    _FIXED = (*WordTask._FIXED, "embedding_size", "pooling", "ngrams", "unit", "lowercase", "stop_words", "max_length")
    _voters: Voters

    def fit(self, texts: Any, labels: Any, valid: tuple[Any, Any] | None = None) -> Self:
        """`labels` has one label for each text, a list of labels for each, or a 0/1 matrix of texts by classes."""
        with self._fitting():
            if not as_tuple(self.pooling):
                raise InputError("pooling must name at least one way to pool.")
            earlier = self._start
            examples = Examples.read(
                texts, labels, valid, self, self.notes_, earlier and (earlier._labels, earlier._voters.pipeline)
            )
            start = earlier and Start(earlier._voters, earlier._labels, examples.labels)
            tokens = examples.tokens.take(examples.train)
            recipe = Recipe(self, tokens, examples.labels, start.voters.networks[-1].shape if start else None)
            pipeline = examples.pipeline.with_vocabulary(tokens, recipe.vocab_size, recipe.min_count)
            if start:
                pipeline = self._grown_pipeline(pipeline, start, examples)
            vectors = self._pretrained(pipeline.vocabulary, tokens)
            self._learns_from(
                examples.tokens, examples.label_rows, examples.held, vectors and (vectors.words, vectors.matrix)
            )
            self._labels, self._voters = examples.labels, Voters(pipeline)
            counting = Counting(self._voters, examples, recipe, start)
            examples = examples.holding_out_only(~counting.known)
            encoded = Encoded(pipeline.vocabulary.encode(examples.tokens), counting.ngrams)
            counting.learn(examples.train, self.seed)
            self._train_networks(examples, encoded, self._build_networks(recipe, vectors, start))
            self._calibrate(examples, encoded)
            # The hold-out has done its job. Its n-grams are worth a second fit, unless it is a tiny part of the texts.
            if len(examples.train) < (1 if start else 0.98) * examples.given:
                counting.learn(np.arange(examples.given), self.seed)
        return self

    def _is_as_fitted(self, option: str) -> bool:
        """A loaded model has the stop words themselves, where the user names their file."""
        if super()._is_as_fitted(option):
            return True
        return option == "stop_words" and stop_words_of(self) == self._voters.pipeline.stop_words

    def _grown_pipeline(self, pipeline: TextPipeline, start: Start, examples: Examples) -> TextPipeline:
        earlier = start.voters.pipeline.vocabulary
        vocabulary = self._grown(earlier, pipeline.vocabulary, None if pipeline.subwords else self.vocab_size)
        used = sorted({label for row in examples.label_rows[: examples.given] for label in row})
        self.notes_.append(growth_note(len(vocabulary) - len(earlier), "classes", used, start.earlier_labels.classes))
        return replace(pipeline, vocabulary=vocabulary)

    def _build_networks(self, recipe: Recipe, vectors: WordVectors | None, start: Start | None) -> list[NetworkPlan]:
        voters, size = self._voters, len(self._voters.pipeline.vocabulary)
        if start:
            plans = recipe.fine_tuning(start.shapes(size, self._given("dropout", "word_dropout")))
        else:
            plans = recipe.networks(size, vectors.matrix.shape[1] if vectors else None)
        voters.networks = [ClassifierNetwork(plan.shape, self.cell).to(self._device()).eval() for plan in plans]
        if start:
            start.hand_on(voters.networks)
        self._start_from(vectors)
        return plans

    def _train_networks(self, examples: Examples, texts: Encoded, plans: list[NetworkPlan]) -> None:
        voters, track_pairs = self._voters, self._pair_tracker(self.lowercase)
        for plan, network in zip(plans, voters.networks, strict=True):
            if self.history_.interrupted:  # an untrained network gets little weight in the blend
                break
            objective = objective_for(network, voters, examples, texts, plan, self._checkpoint.processes)
            share, on_check = (0.9, track_pairs) if network is voters.networks[-1] else (0.3, None)
            self._train(network, objective, plan.optimization, plan.budget, time_share=share, on_check=on_check)

    def _calibrate(self, examples: Examples, encoded: Encoded) -> None:
        voters, labels, held = self._voters, examples.labels, examples.held
        voters.factors, self.held_out_ = self._start._voters.factors if self._start else voters.usual_factors(), None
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
        self._labels = Labels(state["classes"], state["form"])
        self._voters = Voters.from_state(state, arrays, self.cell, self._device())
        self._restore_word_state(state)
