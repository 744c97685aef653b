"""The labelled texts of one fit: those to learn from, and those held out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recurra.data.text.holdout import hold_out, number_copies
from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.splitting import Tokens
from recurra.errors import InputError
from recurra.tasks.classify.evidence import contributions
from recurra.tasks.classify.labels import Labels
from recurra.tasks.classify.options import ClassifierOptions
from recurra.tasks.words.inputs import as_pair, as_texts
from recurra.tasks.words.scores import unseen_labels


@dataclass(frozen=True)
class Examples:
    """The first `given` rows are the training texts; any others are the user's `valid`, which is never learnt from."""

    labels: Labels
    pipeline: TextPipeline
    tokens: Tokens
    label_rows: list[list[Any]]
    contributions: np.ndarray  # (given, classes + 1): what each text puts into the n-gram counts
    copies: np.ndarray  # (given,), equal for equal texts
    train: np.ndarray
    held: np.ndarray
    targets: np.ndarray  # (rows, outputs)
    weights: np.ndarray  # (rows, outputs or 1)

    @property
    def given(self) -> int:
        return len(self.copies)

    @classmethod
    def read(cls, texts: Any, labels: Any, valid: Any, options: ClassifierOptions, notes: list[str]) -> "Examples":
        texts = as_texts(texts)
        scheme, rows = Labels.read(labels, len(texts))
        scheme.check_trainable()
        if alike := scheme.look_alikes():
            notes.append(f"These labels look alike, but each is a class of its own: {alike!r:.200}.")
        given, pipeline = len(texts), TextPipeline.for_splitting(texts, options)
        if valid is not None:
            valid_texts, valid_rows = _read_valid(valid, scheme, notes)
            texts, rows = texts + valid_texts, rows + valid_rows
        tokens, memberships = pipeline.split(texts), scheme.memberships(rows)
        if not tokens.codes.offsets[given]:
            raise InputError("The training texts are all empty.")
        if cut := np.sum(tokens.codes.lengths == options.max_length):
            notes.append(f"{cut:,} texts reach max_length; only their first {options.max_length:,} tokens are read.")
        copies = number_copies(tokens)[:given]
        if valid is None:
            held = hold_out(copies, _rarest_class(memberships), options.seed)
        else:
            held = np.arange(len(texts)) >= given
        targets, weights = scheme.targets(memberships, scheme.class_weights(options.class_weight, memberships[:given]))
        split = np.flatnonzero(~held), np.flatnonzero(held)
        return cls(
            scheme, pipeline, tokens, rows, contributions(memberships[:given], copies), copies, *split, targets, weights
        )


def _read_valid(valid: Any, scheme: Labels, notes: list[str]) -> tuple[list[str], list[list[Any]]]:
    texts, labels = as_pair(valid, "texts, labels")
    texts = as_texts(texts)
    valid_scheme, rows = Labels.read(labels, len(texts))
    rows = scheme.as_classes(rows)
    if unseen := unseen_labels((label for row in rows for label in row), scheme.classes):
        notes.append(f"Left out of validation, as training lacks them: the labels {list(unseen)!r:.200}.")
    if scheme.multi_label:
        return texts, rows
    if valid_scheme.multi_label:
        raise InputError("valid has several labels a text, but the training data has one.")
    kept = [number for number, row in enumerate(rows) if row[0] not in unseen]
    if not kept:
        raise InputError(f"No text of valid has one of the training labels, such as {scheme.classes[0]!r}.")
    return [texts[number] for number in kept], [rows[number] for number in kept]


def _rarest_class(memberships: np.ndarray) -> np.ndarray:
    """Each text's stratum: its class or, where it has several, the rarest."""
    return (memberships / memberships.sum(axis=0).clip(min=1)).argmax(axis=1)
