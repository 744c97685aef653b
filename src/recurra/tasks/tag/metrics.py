"""The scores of a tagger's predictions."""

from collections.abc import Sequence
from itertools import chain
from operator import eq
from typing import Any

from recurra.tasks.tag.spans import are_span_tags, spans
from recurra.tasks.words.scores import confusion, scores_by_label, unseen_labels


def tagging_scores(actual: list[list[str]], predicted: list[list[str]], known: Sequence[str]) -> dict[str, Any]:
    """Token accuracy, with precision, recall and F1 over whole spans for span tags, and otherwise over tokens."""
    truth, guesses = (list(chain.from_iterable(rows)) for rows in (actual, predicted))
    if by_span := are_span_tags(known):
        scores = scores_by_label(_span_claims(actual), _span_claims(predicted))
        scores["span_f1"] = scores["f1"]
    else:
        scores = scores_by_label(*(zip(tags, range(len(tags)), strict=True) for tags in (truth, guesses)))
    return {
        "sentences": len(actual),
        "tokens": len(truth),
        "accuracy": sum(map(eq, truth, guesses)) / len(truth),
        "scored": "spans" if by_span else "tokens",
        **scores,
        "unseen_labels": unseen_labels(truth, known),
        "confusion": confusion(zip(truth, guesses, strict=True)),
    }


def _span_claims(rows: list[list[str]]) -> list[tuple[str, tuple[int, int, int]]]:
    return [(kind, (row, start, end)) for row, tags in enumerate(rows) for kind, start, end in spans(tags)]
