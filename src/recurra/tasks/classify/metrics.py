"""The scores of a classifier's predictions."""

from collections import Counter
from typing import Any

from recurra.tasks.classify.labels import Labels
from recurra.tasks.words.scores import scores_by_label, unseen_labels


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
        names, pairs = list(scores["labels"]), Counter((label, predicted[text][0]) for label, text in truths)
        scores["confusion"] = {"labels": names, "matrix": [[pairs[row, column] for column in names] for row in names]}
    return scores
