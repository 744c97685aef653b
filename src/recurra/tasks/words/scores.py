"""Precision, recall and F1, in plain types that JSON can hold."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from recurra import limits

_MOST_SAVED_LABELS = 100  # of a confusion matrix, which grows with their square


def scores_by_label(
    actual: Iterable[tuple[Any, Hashable]], predicted: Iterable[tuple[Any, Hashable]]
) -> dict[str, Any]:
    """Scores for claims of the form (label, place), where a place is a text, a token or a span."""
    truths, claims = set(actual), set(predicted)
    support, claimed, right = (Counter(label for label, _ in group) for group in (truths, claims, truths & claims))
    labels = _in_order(support | claimed)
    by_label = {label: _scores(right[label], claimed[label], support[label]) for label in labels}
    overall = _scores(right.total(), claimed.total(), support.total())
    return {
        "precision": overall["precision"],
        "recall": overall["recall"],
        "f1": overall["f1"],
        "macro_f1": sum(scores["f1"] for scores in by_label.values()) / max(len(by_label), 1),
        "labels": by_label,
    }


def unseen_labels(actual: Iterable[Any], known: Iterable[Any]) -> dict[Any, int]:
    """How often each label occurs that training never showed."""
    trained = set(known)
    return dict(Counter(label for label in actual if label not in trained))


def confusion(pairs: Iterable[tuple[Any, Any]]) -> dict[str, list]:
    """How often each (actual, predicted) pair of labels occurs. The matrix's rows are the actual labels."""
    counts = Counter(pairs)
    labels = _in_order({label for pair in counts for label in pair})
    limits.refuse_over(len(labels), limits.CLASSES, "There are {} different labels", "Is it the right column?")
    places, matrix = {label: place for place, label in enumerate(labels)}, [[0] * len(labels) for _ in labels]
    for (actual, predicted), count in counts.items():
        matrix[places[actual]][places[predicted]] = count
    return {"labels": labels, "matrix": matrix}


def scores_to_state(scores: dict[str, Any] | None) -> dict[str, Any] | None:
    """A label may be a number, which JSON would make a string of in a key."""
    if scores is None:
        return None
    state: dict[str, Any] = scores | {name: list(scores[name].items()) for name in ("labels", "unseen_labels")}
    if "confusion" in scores and len(scores["confusion"]["labels"]) > _MOST_SAVED_LABELS:
        del state["confusion"]
    return state


def scores_from_state(state: dict[str, Any] | None) -> dict[str, Any] | None:
    return state and state | {name: dict(state[name]) for name in ("labels", "unseen_labels")}


def _in_order(labels: Iterable[Any]) -> list[Any]:
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


def _scores(right: int, claimed: int, support: int) -> dict[str, float]:
    return {
        "precision": right / max(claimed, 1),
        "recall": right / max(support, 1),
        "f1": 2 * right / max(claimed + support, 1),
        "support": support,
    }
