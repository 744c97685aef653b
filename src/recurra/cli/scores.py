"""The scores of a classifier or a tagger, for people."""

from collections.abc import Callable
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table

from recurra.cli import output

_MOST_CONFUSION_LABELS = 12
_MOST_MISTAKES = 10


def show_scores(scores: dict[str, Any], headline: str) -> RenderableType:
    table = _table("label", "precision", "recall", "F1", "support")
    for label, own in scores["labels"].items():
        shares = (f"{own[name]:.3f}" for name in ("precision", "recall", "f1"))
        table.add_row(output.printable(label), *shares, f"{own['support']:,}")
    parts: list[RenderableType] = [f"{headline}, macro F1 {scores['macro_f1']:.3f}.", table]
    if "confusion" in scores:
        parts.append(_confusion(**scores["confusion"]))
    if unseen := scores["unseen_labels"]:
        counted = ", ".join(f"{label} ({count:,})" for label, count in unseen.items())
        parts.append(output.printable(f"Never seen in training, so counted wrong: {counted}."))
    return Group(*parts)


def show_training(model: Any, what: str, headline: Callable[[dict[str, Any]], str]) -> RenderableType:
    history = model.history_
    networks, epoch = len(history.restarts) + 1, history.checks[-1].epoch
    extent = f"with {networks} networks" if networks > 1 else f"to epoch {epoch:.3g}"
    trained = f"Learnt {what} in {history.steps:,} steps, {extent}."
    held_out = [f"Held out: {headline(model.held_out_)}."] if model.held_out_ else []
    return output.notes([*model.notes_, trained, *held_out])


def unscored(cause: object) -> str:
    return f"Nothing was scored, and the file's first texts are shown as examples: {cause}"


def _confusion(labels: list[Any], matrix: list[list[int]]) -> Table:
    names = [output.printable(label) for label in labels]
    if len(names) <= _MOST_CONFUSION_LABELS:
        table = _table("actual \\ predicted", *names)
        for name, row in zip(names, matrix, strict=True):
            table.add_row(name, *(f"{count:,}" for count in row))
        return table
    table = _table("commonest mistakes: actual", "predicted", "times")
    mistakes = [(n, i, j) for i, row in enumerate(matrix) for j, n in enumerate(row) if n and i != j]
    for count, actual, predicted in sorted(mistakes, reverse=True)[:_MOST_MISTAKES]:
        table.add_row(names[actual], names[predicted], f"{count:,}")
    return table


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right", overflow="fold")
    return table
