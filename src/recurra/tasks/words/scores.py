"""Precision, recall and F1, in plain types that JSON can hold."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any


def scores_by_label(
    actual: Iterable[tuple[Any, Hashable]], predicted: Iterable[tuple[Any, Hashable]]
) -> dict[str, Any]:
    """Scores for claims of the form (label, place), where a place is a text, a token or a span."""
    truths, claims = set(actual), set(predicted)
    support, claimed, right = (Counter(label for label, _ in group) for group in (truths, claims, truths & claims))
    labels = sorted(support | claimed, key=lambda label: (isinstance(label, str), label))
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


def _scores(right: int, claimed: int, support: int) -> dict[str, float]:
    return {
        "precision": right / max(claimed, 1),
        "recall": right / max(support, 1),
        "f1": 2 * right / max(claimed + support, 1),
        "support": support,
    }
