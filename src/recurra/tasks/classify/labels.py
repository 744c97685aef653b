"""The user's labels, and the targets that stand for them."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recurra import limits
from recurra.errors import InputError, suggest

_SEVERAL = list | tuple | set | frozenset | np.ndarray


@dataclass(frozen=True)
class Labels:
    """`form` is "single" (a label a text), "sets" (a list of labels a text) or "matrix" (a row of 0s and 1s a text)."""

    classes: list[Any]
    form: str

    @classmethod
    def read(cls, labels: Any, count: int) -> tuple["Labels", list[list[Any]]]:
        """The classes that `labels` use, and the labels of each of the `count` texts as a list."""
        if isinstance(labels, str | bytes | Mapping) or not isinstance(labels, Iterable):
            raise InputError(f"labels must be a list with an entry for each text, not {labels!r:.40}.")
        labels = labels.toarray() if hasattr(labels, "toarray") else labels
        if getattr(labels, "ndim", 1) == 2 and labels.shape[1] == 1:
            labels = np.asarray(labels)[:, 0]
        items = np.asarray(labels).tolist() if hasattr(labels, "ndim") else list(labels)
        if len(items) != count:
            raise InputError(f"There are {count:,} texts but {len(items):,} labels.")
        if _is_indicator_matrix(items):
            names = list(getattr(labels, "columns", ()))
            if len({name for name in names if isinstance(name, str)}) != len(items[0]):
                names = list(range(len(items[0])))
            return cls(names, "matrix"), [[names[column] for column in np.flatnonzero(row)] for row in items]
        several = any(isinstance(item, _SEVERAL) for item in items)
        rows = [
            [_plain(label, row) for label in (item if isinstance(item, _SEVERAL) else [item])]
            for row, item in enumerate(items)
        ]
        classes = {label for row in rows for label in row}
        if len({isinstance(label, str) for label in classes}) > 1:
            raise InputError("The labels mix text and numbers; use one kind.")
        return cls(sorted(classes), "sets" if several else "single"), rows

    def read_more(self, labels: Any, count: int) -> tuple["Labels", list[list[Any]]]:
        """`read`, in the spelling of these classes. Two matrices match by name if both have names, or else by place."""
        scheme, rows = Labels.read(labels, count)
        if self.form == scheme.form == "matrix" and 0 in (self.classes[0], scheme.classes[0]):
            if len(scheme.classes) != len(self.classes):
                raise InputError(
                    f"The 0/1 matrix has {len(scheme.classes):,} columns, and cannot add to the classes or leave any"
                    f" out. Give a column for each of the {len(self.classes):,}."
                )
            renamed = dict(zip(scheme.classes, self.classes, strict=True))
            return self, [[renamed[label] for label in row] for row in rows]
        return scheme, self.as_classes(rows)

    def check_trainable(self) -> None:
        if len(self.classes) < (1 if self.multi_label else 2):
            raise InputError(f"Training needs at least two classes, but the labels hold only {self.classes}.")
        limits.refuse_over(len(self.classes), limits.CLASSES, "There are {} different labels")

    def look_alikes(self) -> list[list[Any]]:
        """Groups of classes that differ only as a slip in typing would make them."""
        groups = defaultdict(list)
        for label in self.classes:
            groups[unicodedata.normalize("NFKC", str(label)).casefold().strip().rstrip(".")].append(label)
        return [group for group in groups.values() if len(group) > 1]

    @property
    def multi_label(self) -> bool:
        return self.form != "single"

    @property
    def exclusive(self) -> bool:
        """Whether the outputs compete in a softmax. Otherwise each is a yes or no, and two classes need just one."""
        return not self.multi_label and len(self.classes) > 2

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.multi_label or self.exclusive else 1

    def as_classes(self, rows: list[list[Any]]) -> list[list[Any]]:
        """Reads the label "1" of a file as the class 1 of a model that was given numbers, and the other way round."""
        classes = {str(label): label for label in self.classes} | {label: label for label in self.classes}
        return [[classes.get(label, classes.get(str(label), label)) for label in row] for row in rows]

    def memberships(self, rows: list[list[Any]]) -> np.ndarray:
        """(texts, classes) of 0 and 1. A label that is not one of the classes leaves no mark."""
        columns = {label: column for column, label in enumerate(self.classes)}
        marks = [(text, columns[label]) for text, row in enumerate(rows) for label in row if label in columns]
        memberships = np.zeros((len(rows), len(columns)), np.float32)
        memberships[tuple(np.array(marks, int).reshape(-1, 2).T)] = 1
        return memberships

    def class_weights(self, chosen: str | Mapping[Any, float] | None, memberships: np.ndarray) -> np.ndarray:
        """(classes,). With several labels a text, a weight is that of having the label against not having it."""
        sizes = memberships.sum(axis=0).clip(min=1)
        if isinstance(chosen, str):
            if chosen != "balanced":
                raise InputError(f"class_weight must be 'balanced' or a dict, not {chosen!r}.")
            return (len(memberships) - sizes).clip(min=1) / sizes if self.multi_label else sizes.mean() / sizes
        given = dict(zip(self.as_classes([list(chosen or {})])[0], (chosen or {}).values(), strict=True))
        for label, weight in given.items():
            if label not in self.classes:
                hint = suggest(str(label), map(str, self.classes))
                raise InputError(f"class_weight names {label!r}, which is not a class.{hint}")
            if not (isinstance(weight, int | float | np.number) and 0 < weight < np.inf):
                raise InputError(f"The class_weight of {label!r} must be above 0, not {weight!r}.")
        return np.array([given.get(label, 1) for label in self.classes], np.float32)

    def targets(self, memberships: np.ndarray, class_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the outputs should say, (texts, outputs), and its weights, (texts, outputs or 1)."""
        weights = 1 + memberships * (class_weights - 1) if self.multi_label else memberships @ class_weights[:, None]
        return np.ascontiguousarray(memberships[:, -self.outputs :]), weights

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """(texts, outputs) to (texts, classes)."""
        if self.exclusive:
            return softmax(logits)
        yes = np.exp(-np.logaddexp(0, -logits))
        return yes if self.multi_label else np.hstack([1 - yes, yes])

    def decide(self, probabilities: np.ndarray) -> list[list[Any]]:
        if self.multi_label:
            return [[self.classes[column] for column in np.flatnonzero(row > 0.5)] for row in probabilities]
        return [[self.classes[column]] for column in probabilities.argmax(axis=1)]


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _is_indicator_matrix(items: list[Any]) -> bool:
    if not all(isinstance(item, list | tuple | np.ndarray) for item in items) or len(set(map(len, items))) != 1:
        return False
    return len(items[0]) > 1 and all(value in (0, 1) for item in items for value in item)


def _plain(label: Any, row: int) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int | float) or label != label:  # NaN differs from itself
        raise InputError(f"The label at index {row:,} is {label!r:.40}; a label must be text or a number.")
    return label
