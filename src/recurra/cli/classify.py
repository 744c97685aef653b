"""`train classify`, and `predict` and `evaluate` for its models."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType

from recurra.cli import output
from recurra.cli.registry import ClassifyFlags
from recurra.cli.scores import show_scores, show_training, unscored
from recurra.data.text.documents import Documents, read_documents, read_texts, text_files
from recurra.errors import InputError

if TYPE_CHECKING:  # an exported model runs without torch
    from recurra.tasks.classify.classifier import TextClassifier


def train(model: TextClassifier, data: list[Path], valid: Path | None, flags: ClassifyFlags, notes: list[str]) -> None:
    parts = [read_documents(path, flags, notes, getattr(model, "columns_", {})) for path in data]
    held = [read_documents(valid, flags, notes, parts[0].columns)] if valid else []
    several = any(part.multi_label for part in parts)

    def pair(parts: list[Documents]) -> tuple[list[str], list[Any]]:
        rows = [row for part in parts for row in part.labels]
        single = not several and all(len(row) == 1 for row in rows)
        return [text for part in parts for text in part.texts], [row[0] for row in rows] if single else rows

    model.fit(*pair(parts), valid=pair(held) if held else None)
    model.columns_ = parts[0].columns


def summary(model: TextClassifier) -> RenderableType:
    return show_training(model, f"{len(model.classes_):,} classes", _headline)


def predict(model: TextClassifier, data: Path | None, flags: ClassifyFlags, notes: list[str]) -> str:
    """A line of CSV for each text: its label or labels, after its file's name if it came from a folder."""
    probabilities = model.predict_proba(read_texts(data, flags, notes, model.columns_))
    rows = [list(map(str, labels)) for labels in model.decide(probabilities)]
    heading = ["label"]
    if flags.probabilities:
        rows = [["|".join(row), *(f"{p:.6g}" for p in own)] for row, own in zip(rows, probabilities, strict=True)]
        heading += [f"p({label})" for label in model.classes_]
    if data is not None and data.is_dir():
        rows = [[str(file), *row] for file, row in zip(text_files(data, "**/*"), rows, strict=True)]
        heading.insert(0, "file")
    return output.rows_to_csv([heading, *rows] if flags.probabilities else rows)


def evaluate(
    model: TextClassifier, data: Path, flags: ClassifyFlags, notes: list[str]
) -> tuple[dict[str, Any], RenderableType]:
    documents = read_documents(data, flags, notes, model.columns_)
    scores = model.evaluate(documents.texts, documents.labels)
    return scores, show_scores(scores, f"Scores: {_headline(scores)}")


def inspected(model: TextClassifier, data: Path, flags: ClassifyFlags, notes: list[str]) -> dict[str, Any]:
    try:
        documents = read_documents(data, flags, notes, model.columns_)
    except InputError as error:
        if flags.label:
            raise
        notes[:] = [unscored(error)]
        return {"examples": read_texts(data, flags, notes, model.columns_)}
    return {"data": (documents.texts, documents.labels)}


def _headline(scores: dict[str, Any]) -> str:
    if "confusion" in scores:
        return f"accuracy {scores['accuracy']:.2%} on {scores['texts']:,} texts"
    return f"all labels right on {scores['accuracy']:.2%} of {scores['texts']:,} texts, micro F1 {scores['f1']:.3f}"
