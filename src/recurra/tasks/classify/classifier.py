"""`TextClassifier`."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from recurra.data.text.ngrams import NgramIndex
from recurra.data.text.ragged import Ragged
from recurra.data.text.vectors import WordVectors
from recurra.data.text.vocabulary import Vocabulary
from recurra.errors import InputError
from recurra.options import as_tuple
from recurra.tasks.classify.blend import fit_blend
from recurra.tasks.classify.evidence import Evidence, count_ngrams
from recurra.tasks.classify.examples import Examples
from recurra.tasks.classify.labels import Labels
from recurra.tasks.classify.linear import LinearModel
from recurra.tasks.classify.metrics import classification_scores
from recurra.tasks.classify.network import ClassifierNetwork
from recurra.tasks.classify.objective import objective_for
from recurra.tasks.classify.options import ClassifierOptions
from recurra.tasks.classify.predicting import Classifying
from recurra.tasks.classify.recipe import Recipe
from recurra.tasks.classify.voters import Encoded, Voters
from recurra.tasks.words.embedding import WordEmbedding
from recurra.tasks.words.task import WordTask


class TextClassifier(ClassifierOptions, WordTask, Classifying):
    """Sorts texts into classes, or gives each any number of labels.

    After `fit`: `classes_`, `history_`, `notes_`, and `held_out_`, which is `evaluate` on the held-out texts.
    """

    _estimator_type = "classifier"
    _voters: Voters
    held_out_: dict[str, Any] | None

    def fit(self, texts: Any, labels: Any, valid: tuple[Any, Any] | None = None) -> Self:
        """`labels` has one label for each text, a list of labels for each, or a 0/1 matrix of texts by classes."""
        with self._fitting():
            if not as_tuple(self.pooling):
                raise InputError("pooling must name at least one way to pool.")
            examples = Examples.read(texts, labels, valid, self, self.notes_)
            tokens = examples.tokens.take(examples.train)
            recipe = Recipe(self, tokens, examples.labels)
            pipeline = examples.pipeline.with_vocabulary(tokens, recipe.vocab_size, recipe.min_count)
            pretrained = self._pretrained(pipeline.vocabulary, tokens)
            self._labels, self._voters = examples.labels, Voters(pipeline)
            encoded = Encoded(pipeline.vocabulary.encode(examples.tokens), self._index_ngrams(examples, recipe))
            self._learn_ngrams(examples, examples.train, encoded, recipe)
            self._train_networks(examples, encoded, recipe, pretrained)
            self._calibrate(examples, encoded)
            if len(examples.train) < examples.given:  # the hold-out has done its job, and its n-grams are worth having
                self._learn_ngrams(examples, np.arange(examples.given), encoded, recipe)
        return self

    def _index_ngrams(self, examples: Examples, recipe: Recipe) -> Ragged | None:
        """Held-out texts are indexed too, but an n-gram says nothing until enough counted texts have it."""
        if not recipe.patterns:
            return None
        threads = torch.get_num_threads()
        self._voters.index, ngrams = NgramIndex.fit(examples.tokens, recipe.patterns, recipe.ngram_capacity, threads)
        return ngrams

    def _learn_ngrams(self, examples: Examples, rows: np.ndarray, encoded: Encoded, recipe: Recipe) -> None:
        voters, ngrams = self._voters, encoded.ngrams
        if voters.index is None or ngrams is None:
            return
        distinct_rows = rows[np.unique(examples.copies[rows], return_index=True)[1]]
        counts = count_ngrams(ngrams, len(voters.index), distinct_rows, examples.contributions)
        voters.evidence = Evidence(counts, voters.index.min_texts, recipe.smoothing)
        voters.linear = LinearModel.fit(ngrams, rows, examples.targets, examples.weights, voters.evidence, self.seed)

    def _train_networks(self, examples: Examples, texts: Encoded, recipe: Recipe, vectors: WordVectors | None) -> None:
        voters = self._voters
        plans = recipe.networks(len(voters.pipeline.vocabulary), vectors.matrix.shape[1] if vectors else None)
        voters.networks = [ClassifierNetwork(plan.shape, self.cell).to(self._device()).eval() for plan in plans]
        self._start_from(vectors)
        track_pairs = self._pair_tracker(self.lowercase)
        for plan, network in zip(plans, voters.networks, strict=True):
            if self.history_.interrupted:  # an untrained network gets little weight in the blend
                break
            objective = objective_for(network, voters, examples, texts, plan)
            share, on_check = (0.9, track_pairs) if network is voters.networks[-1] else (0.3, None)
            self._train(network, objective, plan.optimization, plan.budget, time_share=share, on_check=on_check)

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
