"""`Seq2Seq`."""

from dataclasses import asdict, astuple
from typing import Any, Self

import numpy as np
from torch import Tensor

from recurra.data.text.holdout import hold_out, number_copies, rows_of
from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.vocabulary import SPECIALS
from recurra.errors import InputError
from recurra.tasks.seq2seq.encoding import PairEncoder, Pairs
from recurra.tasks.seq2seq.fine_tuning import grown_encoder, hand_on
from recurra.tasks.seq2seq.network import Seq2SeqNetwork, Shape
from recurra.tasks.seq2seq.objective import teacher_forcing
from recurra.tasks.seq2seq.options import Seq2SeqOptions
from recurra.tasks.seq2seq.predicting import Lengths, Texts, Translating, aligned
from recurra.tasks.seq2seq.recipe import choose_recipe, usual_speed
from recurra.tasks.words.growth import growth_note
from recurra.tasks.words.inputs import as_pair
from recurra.tasks.words.neighbours import TaskWithEmbeddings

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 500
_SCORED_TOKENS = 6_000  # of held-out targets, searched for after training
_SCORING_SECONDS = 2.0
_UNIT_NAMES = {"bpe": "subwords", "char": "characters"}


class Seq2Seq(Seq2SeqOptions, TaskWithEmbeddings, Translating):
    """Turns one string into another: a translation, a spelling, a normalised date.

    After `fit`: `history_`, `notes_`, and `held_out_`, which is `evaluate` on a sample of the held-out pairs.
    `columns_` is where the command line found the training data, and will look first in later files.
    """

    _FIXED = (*TaskWithEmbeddings._FIXED, "attention", "unit", "target_unit")
    _network: Seq2SeqNetwork
    held_out_: dict[str, Any] | None
    columns_: dict[str, Any]

    def fit(self, sources: Any, targets: Any, valid: tuple[Any, Any] | None = None) -> Self:
        """`sources` and `targets` are lists of strings, and `valid` is a pair of those."""
        with self._fitting():
            start = self._start
            self.columns_ = start.columns_ if start else {}
            training, held = self._split(self._filled(aligned(sources, targets), "training"), valid)
            self._encoder = (
                grown_encoder(start._encoder, *training, self.vocab_size) if start else PairEncoder.fit(*training, self)
            )
            self._learns_from(training, held, self._encoder.to_state())
            pairs = self._encoder.pairs(*training).within(self.max_length)
            self._note_long_pairs(len(training[0]), len(pairs))
            self._lengths = Lengths.of(pairs)
            if start:
                self._lengths = Lengths(*map(max, astuple(self._lengths), astuple(start._lengths)))
            self._learn(pairs, self._encoder.pairs(*held).within(self.max_length))
            self.held_out_ = self._score_sample(held)
        return self

    def _filled(self, texts: Texts, role: str) -> Texts:
        filled = rows_of(texts, [bool(source and target) for source, target in zip(*texts, strict=True)])
        if not filled[0]:
            raise InputError(f"There are no {role} pairs with both a source and a target.")
        if blank := len(texts[0]) - len(filled[0]):
            self.notes_.append(f"Left out {blank:,} of the {role} pairs: the source or the target is blank.")
        return filled

    def _split(self, texts: Texts, valid: Any) -> tuple[Texts, Texts]:
        if valid is not None:
            return texts, self._filled(aligned(*as_pair(valid, "sources, targets")), "validation")
        copies = number_copies(TextPipeline().split(texts[0]))
        share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / (copies.max() + 1))
        held = hold_out(copies, np.zeros_like(copies), self.seed, share)
        return rows_of(texts, ~held), rows_of(texts, held)

    def _note_long_pairs(self, given: int, kept: int) -> None:
        if not kept:
            raise InputError(f"Every pair has more than {self.max_length:,} tokens on a side. Raise max_length.")
        if kept < given:
            self.notes_.append(
                f"Left out {given - kept:,} of the pairs: they are over max_length, {self.max_length:,} tokens."
            )

    def _learn(self, pairs: Pairs, held: Pairs) -> None:
        start, speed = self._start, self._checkpoint.settle("speed", lambda: usual_speed(self._device()))
        recipe = choose_recipe(pairs, self._encoder, self, speed, start._network.shape if start else None)
        self._network = Seq2SeqNetwork(recipe.shape, self.cell).to(self._device())
        if start:
            hand_on(self._network, self._encoder, start._network, start._encoder)
            self.notes_.append(growth_note(recipe.shape.tokens - start._network.shape.tokens))
        source, target = (_UNIT_NAMES.get(side.unit, "words") for side in (self._encoder.source, self._encoder.target))
        self.notes_.append(
            f"{len(pairs):,} pairs, from {source} to {target}; {recipe.shape.num_layers} × {recipe.shape.hidden_size}"
            f" units on each side, {sum(weight.numel() for weight in self._network.parameters()):,} weights."
        )
        objective = teacher_forcing(self._network, recipe, held, self.label_smoothing, self._checkpoint.processes)
        share = 1 - _SCORING_SECONDS / max(self._seconds_left() or 0.0, 5 * _SCORING_SECONDS) if len(held) else 1.0
        self._train(self._network, objective, recipe.optimization, recipe.budget, time_share=share)

    def _score_sample(self, held: Texts) -> dict[str, Any] | None:
        pairs = self._encoder.pairs(*held)
        rows = np.flatnonzero(pairs.sources.lengths <= self.max_length + 1)
        rows = rows[:: 1 + len(pairs.targets.values) // _SCORED_TOKENS]
        return self.evaluate(*([side[row] for row in rows] for side in held)) if len(rows) else None

    def _embedded_words(self) -> tuple[list[str], Tensor]:
        return self._encoder.source.vocabulary.words, self._network.embedding[len(SPECIALS) :]

    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        state: dict[str, Any] = {"encoder": self._encoder.to_state(), "shape": asdict(self._network.shape)}
        state |= {"lengths": asdict(self._lengths), "columns": self.columns_, "held_out": self.held_out_}
        return state, self._network.state_dict()

    def _restore(self, state: dict[str, Any], arrays: dict[str, Tensor]) -> None:
        self._encoder, self._lengths = PairEncoder.from_state(state["encoder"]), Lengths(**state["lengths"])
        self.columns_, self.held_out_ = dict(state["columns"]), state.get("held_out")
        self._network = self._restored(Seq2SeqNetwork(Shape(**state["shape"]), self.cell), arrays)
