"""The scores of a classifier's predictions."""

from typing import Any

from recurra.tasks.classify.labels import Labels
from recurra.tasks.words.scores import confusion, scores_by_label, unseen_labels


def classification_scores(actual: list[list[Any]], predicted: list[list[Any]], labels: Labels) -> dict[str, Any]:
    """With several labels a text, accuracy is the share of texts whose labels are all right."""
    truths, claims = ([(label, text) for text, row in enumerate(rows) for label in row] for rows in (actual, predicted))
    scores = {
        "texts": len(actual),
        "accuracy": sum(set(a) == set(p) for a, p in zip(actual, predicted, strict=True)) / len(actual),
        **scores_by_label(truths, claims),
        "unseen_labels": unseen_labels((label for label, _ in truths), labels.classes),
    }
    if not labels.multi_label:
        scores["confusion"] = confusion((label, predicted[text][0]) for label, text in truths)
    return scores
