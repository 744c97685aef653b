"""The scores of a classifier or a tagger: by label, and the confusion matrix."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from recurra.phrases import counted
from recurra.reports.blocks import Aside, Block, Folded, Matrix, Section, Shaded, TextTable
from recurra.reports.tasks.texts import IF_TRAINED_ON
from recurra.reports.wording import percent

_MATRIX_LABELS, _LISTED_LABELS, _LISTED_MISTAKES, _NAMED_UNSEEN = 24, 60, 10, 20
_OTHERS = "(others)"


def scores_section(
    scores: dict[str, Any] | None, measured_on: str, held_out: dict[str, Any] | None, what: str
) -> Section:
    """`what` names the accuracy. `measured_on` is empty if the scores are the held-out ones."""
    if scores is None:
        return Section("Scores", ["Give data with the right answers to see scores and the confusion matrix."])
    by_label = sorted(scores["labels"].items(), key=lambda item: -item[1]["support"])
    rows = [
        [str(label), *(f"{own[name]:.3f}" for name in ("precision", "recall", "f1")), f"{own['support']:,}"]
        for label, own in by_label[:_LISTED_LABELS]
    ]
    heading = "By label" + ", counting whole spans" * (scores.get("scored") == "spans")
    heading += f": the {len(rows)} commonest of {len(by_label):,}" * (len(rows) < len(by_label))
    confusion, unseen = scores.get("confusion"), scores["unseen_labels"]
    origin = (
        f"Measured on {measured_on}. {IF_TRAINED_ON}" if measured_on else "Measured on data held out from training."
    )
    earlier = (
        f" On data held out from training it was {percent(held_out['accuracy'])}." if held_out and measured_on else ""
    )
    blocks = [
        f"{origin} Macro F1 is {scores['macro_f1']:.3f}, and {what} is {percent(scores['accuracy'])}.{earlier}",
        *(_confusion_blocks(list(map(str, confusion["labels"])), np.array(confusion["matrix"])) if confusion else ()),
        Folded(
            heading,
            [TextTable(["label", "precision", "recall", "F1", "support"], rows, 1)],
            not confusion or len(rows) <= 8,
        ),
        unseen and Aside(f"Never seen in training, so counted wrong: {', '.join(map(str, unseen))}."),
    ]
    return Section("Scores", blocks)


def with_few_unseen(rows: list[list[Any]], known: Iterable[Any]) -> list[list[Any]]:
    """Rare labels that training never showed become one. The wrong column could hold enough to fill the memory."""
    kept = set(known)
    unseen = Counter(label for row in rows for label in row if label not in kept)
    kept |= {label for label, _ in unseen.most_common(_NAMED_UNSEEN)}
    return [[label if label in kept else _OTHERS for label in row] for row in rows]


def _confusion_blocks(labels: list[str], counts: np.ndarray) -> list[Block]:
    caption = "Confusion matrix: the right answer by row, the prediction by column"
    remark = "Colour is the share of the row: blue where the prediction is right, orange where it is wrong."
    mistakes = _mistakes(labels, counts) if len(labels) > 8 else None
    if len(labels) > _MATRIX_LABELS:
        remark += f" The {_MATRIX_LABELS} commonest of {len(labels):,} labels have a row of their own."
        kept = np.sort(np.argsort(-counts.sum(1), kind="stable")[:_MATRIX_LABELS])
        for _ in range(2):  # the rows, then the columns
            counts = np.vstack([counts[kept], counts.sum(0) - counts[kept].sum(0)]).T
        labels = [*(labels[index] for index in kept), _OTHERS]
    rows = []
    for row, (label, own) in enumerate(zip(labels, counts.tolist(), strict=True)):
        shares = np.array(own) / max(sum(own), 1)
        shades = -np.sqrt(shares)  # a few mistakes in a hundred should still show
        shades[row] = 0 if label == _OTHERS else shares[row]
        cells = zip(own, shades.tolist(), shares.tolist(), strict=True)
        rows.append(
            (label, [Shaded(f"{n:,}" if n else "", shade, percent(share) if n else "") for n, shade, share in cells])
        )
    return [Matrix(caption, labels, rows), Aside(remark), mistakes]


def _mistakes(labels: list[str], counts: np.ndarray) -> Folded | None:
    pairs = [(row, column) for row, column in zip(*counts.nonzero(), strict=True) if row != column]
    rows = [
        [labels[row], labels[column], f"{counts[row, column]:,}"]
        for row, column in sorted(pairs, key=lambda pair: -counts[pair])[:_LISTED_MISTAKES]
    ]
    table = TextTable(["right answer", "prediction", "times"], rows, 2)
    return (
        Folded(f"The commonest {counted(len(rows), 'mistake')}", [table], len(labels) > _MATRIX_LABELS)
        if rows
        else None
    )
