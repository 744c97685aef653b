"""Texts and their labels, from a table, fastText's `__label__` lines, or a folder for each class."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recurra.data.decoding import decode, format_suffix, read_whole
from recurra.data.text.lines import is_stdin, read_lines
from recurra.data.text.options import PairFileOptions, TextFileOptions
from recurra.errors import InputError

TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json", ".parquet", ".pq"}
TABLE_SUFFIXES |= {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_SAMPLE_LINES = 300
_PREFIX = "__label__"
_LABEL = re.compile(rf"{_PREFIX}(\S+)\s?")
_UNLABELLED_FOLDER = "unsup"  # aclImdb's


@dataclass
class Documents:
    """`labels` has a list for each text. `columns` names where a table held them, as `TextFileOptions` would."""

    texts: list[str]
    labels: list[list[str]]
    multi_label: bool = False
    columns: dict[str, Any] = field(default_factory=dict)


def read_documents(path: Path, options: TextFileOptions, notes: list[str], usual: dict | None = None) -> Documents:
    """`usual` is the `columns` of an earlier table, to be tried before any guess."""
    if path.is_dir():
        documents = _read_folders(path, options, notes)
    elif (lines := _fasttext_lines(path, options, notes)) is not None:
        documents = _parse_fasttext([line for line in lines if line.strip()])
    else:
        from recurra.data.tables.cells import release_memory  # pandas is slow to import
        from recurra.data.text.columns import labelled_columns

        documents = Documents(*labelled_columns(path, options, notes, usual or {}))
        release_memory()
    kept = [row for row, labels in enumerate(documents.labels) if labels or documents.multi_label]
    if not kept:
        raise InputError(f"{path} has no labelled texts.")
    if len(kept) < len(documents.texts):
        notes.append(f"Left out {len(documents.texts) - len(kept):,} of the texts in {path}: they have no label.")
    documents.texts, documents.labels = [documents.texts[i] for i in kept], [documents.labels[i] for i in kept]
    return documents


def read_texts(path: Path | None, options: TextFileOptions, notes: list[str], usual: dict | None = None) -> list[str]:
    """A table's column of text, or else each line, empty ones too."""
    if path is not None and path.is_dir():
        return _read_files(text_files(path, "**/*"), options.encoding, notes)
    like_training = path is not None and "text" in (usual or {}) and holds_table(path, options, "\t")
    if is_table(path) or options.text or options.separator or like_training:
        if is_stdin(path):
            raise InputError("Standard input is read as one text a line. To read a table, name its file.")
        from recurra.data.text.columns import text_column

        return text_column(Path(str(path)), options, notes, usual or {})
    return _parse_fasttext(read_lines(path, options.encoding, notes)).texts


def is_table(path: Path | None) -> bool:
    return format_suffix(path) in TABLE_SUFFIXES


def holds_table(path: Path, options: TextFileOptions | PairFileOptions, separators: str) -> bool:
    """By its suffix or the options, or else because nearly every line holds the same one of `separators`."""
    if is_stdin(path):
        return False
    if is_table(path) or options.text or options.label or options.separator:
        return True
    if not separators or not path.is_file():  # a pipe can be read only once
        return False
    lines = [line.strip() for line in read_lines(path, options.encoding, [])[:_SAMPLE_LINES] if line.strip()]
    return any(sum(separator in line for line in lines) > 0.8 * len(lines) for separator in separators)


def text_files(folder: Path, pattern: str) -> list[Path]:
    """Sorted, without hidden files and Windows' own."""
    names = sorted(str(file) for file in folder.glob(pattern) if file.is_file())
    hidden = re.compile(r"(^|[/\\])(\.|__MACOSX|Thumbs\.db$|desktop\.ini$)")
    start = len(str(folder)) if folder.parts else 0
    return [Path(name) for name in names if not hidden.search(name[start:])]


def _fasttext_lines(path: Path, options: TextFileOptions, notes: list[str]) -> list[str] | None:
    if format_suffix(path) in TABLE_SUFFIXES or options.text or options.label:
        return None
    own_notes: list[str] = []
    lines = read_lines(path, options.encoding, own_notes)
    if not is_stdin(path) and not any(_PREFIX in line for line in lines[:100]):
        return None
    notes += own_notes
    return lines


def _parse_fasttext(lines: list[str]) -> Documents:
    labels = [list(dict.fromkeys(_LABEL.findall(line))) for line in lines]
    texts = [_LABEL.sub("", line) if found else line for line, found in zip(lines, labels, strict=True)]
    return Documents(texts, labels, multi_label=any(len(found) > 1 for found in labels))


def _read_folders(root: Path, options: TextFileOptions, notes: list[str]) -> Documents:
    files = text_files(root, "*/*")
    folders = sorted({file.parent for file in files})
    for folder in folders or sorted(root.glob("*/")):
        if folder.name in ("train", "test") and any(folder.glob("*/")):
            raise InputError(f"{root} holds whole data sets. Name one that has a folder for each class: {folder}.")
    if not files:
        raise InputError(f"{root} must hold a folder for each class, with a file for each text.")
    if root / _UNLABELLED_FOLDER in folders:
        notes.append(f"Left out {root / _UNLABELLED_FOLDER}, whose texts have no label.")
        files = [file for file in files if file.parent.name != _UNLABELLED_FOLDER]
    return Documents(_read_files(files, options.encoding, notes), [[file.parent.name] for file in files])


def _read_files(files: list[Path], encoding: str | None, notes: list[str]) -> list[str]:
    encoding_notes: list[str] = []
    texts = []
    for file in files:
        with file.open("rb") as stream:
            texts.append(decode(read_whole(stream, file), encoding, encoding_notes, str(file)))
    if encoding_notes:
        notes.append(f"{len(encoding_notes):,} of the files are not UTF-8. {encoding_notes[0]}")
    return texts
