"""The file readers of the text commands, for use from Python. What a command would note becomes a warning."""

import warnings
from pathlib import Path
from typing import Any

from recurra.data.text.conll import Conll
from recurra.data.text.documents import read_documents
from recurra.data.text.lines import read_lines
from recurra.data.text.options import TextFileOptions
from recurra.files import PathLike
from recurra.options import as_tuple, check_options


def read_labelled(
    path: PathLike, *, text: Any = None, label: Any = None, **options: Any
) -> tuple[list[str], list[Any]]:
    """Texts and labels for `TextClassifier`, from a table, `__label__` lines or a folder for each class.

    `text` and `label` name or number columns. `options` are encoding, separator, sheet, header and label_separator.
    """
    columns = {"text": [str(name) for name in as_tuple(text)], "label": [str(name) for name in as_tuple(label)]}
    check_options(chosen := TextFileOptions(**columns, **options))  # type: ignore[arg-type]
    notes: list[str] = []
    documents = read_documents(Path(path).expanduser(), chosen, notes)
    _warn(notes)
    return documents.texts, documents.labels if documents.multi_label else [row[0] for row in documents.labels]


def read_tagged(
    path: PathLike, *, text: str | int | None = None, label: str | int | None = None, encoding: str | None = None
) -> tuple[list[list[str]], list[list[str]]]:
    """Sentences and tags for `Tagger`, from CoNLL-U or CoNLL columns. `text` and `label` name or number columns."""
    notes: list[str] = []
    conll = Conll.parse(read_lines(Path(path), encoding, notes), str(path))
    _warn(notes)
    words, tags = (None if column is None else str(column) for column in (text, label))
    return conll.words(words), conll.tags(tags, words)


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)
