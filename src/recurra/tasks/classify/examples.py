"""The labelled texts of one fit: those to learn from, and those held out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recurra.data.text.holdout import hold_out, number_copies
from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.splitting import Tokens
from recurra.errors import InputError
from recurra.tasks.classify.evidence import contributions
from recurra.tasks.classify.labels import Labels
from recurra.tasks.classify.options import ClassifierOptions
from recurra.tasks.words.growth import with_new_characters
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

    def holding_out_only(self, allowed: np.ndarray) -> "Examples":
        """Training texts that are not `allowed`, a mask (given,), move from the held-out rows to those that train."""
        moved = np.intersect1d(self.held, np.flatnonzero(~allowed))
        return replace(self, train=np.union1d(self.train, moved), held=np.setdiff1d(self.held, moved))

    @classmethod
    def read(
        cls,
        texts: Any,
        labels: Any,
        valid: Any,
        options: ClassifierOptions,
        notes: list[str],
        start: tuple[Labels, TextPipeline] | None = None,
    ) -> "Examples":
        """`start` has the labels and the pipeline of the model to fine-tune."""
        texts = as_texts(texts)
        scheme, rows = (start[0].read_more if start else Labels.read)(labels, len(texts))
        if start:
            rows = [[_in_kind_of(start[0], label) for label in row] for row in rows]
            scheme = _merged_labels(start[0], scheme, rows)
        scheme.check_trainable()
        if alike := scheme.look_alikes():
            notes.append(f"These labels look alike, but each is a class of its own: {alike!r:.200}.")
        given = len(texts)
        pipeline = with_new_characters(start[1], texts) if start else TextPipeline.for_splitting(texts, options)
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


def _in_kind_of(earlier: Labels, label: Any) -> Any:
    """A file gives a new class as text, though the model's classes may be numbers, and the other way round."""
    if isinstance(earlier.classes[0], str):
        return str(label)
    return int(label) if isinstance(label, str) and label.removeprefix("-").isdecimal() else label


def _merged_labels(earlier: Labels, new: Labels, rows: list[list]) -> Labels:
    """The model's classes and the new data's. `rows` has each text's labels, as the model spells them."""
    if "matrix" in (earlier.form, new.form) and set(earlier.classes) != set(new.classes):
        raise InputError(
            f"The model has the classes {earlier.classes!r:.60}, and a 0/1 matrix cannot add to them or leave any out."
            f" Give a column for each of the {len(earlier.classes):,}."
        )
    if not earlier.multi_label and any(len(row) != 1 for row in rows):
        raise InputError("The model gives each text one label, so fine-tuning needs exactly one label a text.")
    used = {label for row in rows for label in row}
    classes = used.union(earlier.classes)
    if len(classes) == len(used) + len(earlier.classes) or len({isinstance(label, str) for label in classes}) > 1:
        raise InputError(
            f"The labels {sorted(used, key=str)!r:.60} are not like the model's, {earlier.classes!r:.60}. Spell them"
            " as the model does. To add a class, give texts of the earlier classes too."
        )
    return earlier if earlier.form == "matrix" else Labels(sorted(classes), earlier.form)


def _read_valid(valid: Any, scheme: Labels, notes: list[str]) -> tuple[list[str], list[list[Any]]]:
    texts, labels = as_pair(valid, "texts, labels")
    texts = as_texts(texts)
    valid_scheme, rows = scheme.read_more(labels, len(texts))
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
