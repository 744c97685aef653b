"""Finds the text and the labels among a table's columns."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from recurra.data.tables import find_column, read_table
from recurra.data.tables.cells import listing, matching_column, tidy
from recurra.data.text.options import TextFileOptions
from recurra.errors import InputError

_TEXT_NAMES = ("text", "review", "sentence", "message", "comment", "content", "body", "tweet", "question", "文本")
_LABEL_NAMES = ("label", "labels", "class", "category", "sentiment", "target", "intent", "tag", "tags", "topic", "标签")
_YES, _NO = ("1", "1.0", "true", "yes"), ("0", "0.0", "false", "no", "")
_SAMPLE_ROWS = 2_000


def labelled_columns(
    path: Path, options: TextFileOptions, notes: list[str], usual: dict[str, Any]
) -> tuple[list[str], list[list[str]], bool, dict[str, Any]]:
    """The texts, each one's labels, whether it may have several, and the columns that held them."""

    def find(frame: pd.DataFrame) -> tuple[list[str], list[str]]:
        label = named_columns(frame, options.label, usual.get("label"), "--label")
        text = _find_text(frame, options, usual, besides=label)
        return text, label or [_guess_label(frame.drop(columns=text), path)]

    def has_header(frame: pd.DataFrame) -> bool:
        text, (label, *_) = find(frame)
        if label.casefold() in _LABEL_NAMES or text[0].casefold() in _TEXT_NAMES:
            return True
        return not any(isinstance(cell, str) and tidy(cell) == label for cell in frame[label].tolist())

    frame, header = _read(path, options, notes, usual, has_header)
    text, label = find(frame)
    if set(text) & set(label):
        raise InputError(f"The text and the labels cannot be the same column, {listing(set(text) & set(label))}.")
    separator = options.label_separator or usual.get("label_separator")
    if len(label) > 1:
        rows, several = _marked(frame, label), True
    else:
        cells = frame[label[0]].tolist()
        rows = [_labels_in(cell, separator) for cell in cells]
        several = bool(separator) or any(isinstance(cell, list) for cell in cells)
    obvious = text[0].casefold() in _TEXT_NAMES and label[0].casefold() in _LABEL_NAMES and len(frame.columns) == 2
    if not (obvious or (options.text and options.label) or (text, label) == (usual.get("text"), usual.get("label"))):
        notes.append(
            f"In {path}, took {listing(map(repr, text))} as the text and {listing(map(repr, label))} as labels."
        )
    columns = {"text": text, "label": label, "label_separator": separator, "header": header}
    return joined_cells(frame, text), rows, several, columns


def text_column(path: Path, options: TextFileOptions, notes: list[str], usual: dict[str, Any]) -> list[str]:
    def has_header(frame: pd.DataFrame) -> bool:
        """A first row of data shows as a name that is a sentence, or that its column repeats."""
        name = _find_text(frame, options, usual)[0]
        if name.casefold() in _TEXT_NAMES or name in (*options.text, *usual.get("text", ())):
            return True
        repeated = any(column in _sample(frame)[column].tolist() for column in frame.columns)
        return not (repeated or len(name.split()) > 3 or len(name) > 30 or usual.get("header") is False)

    frame, _ = _read(path, options, notes, usual, has_header)
    text = _find_text(frame, options, usual)
    if not options.text and text != usual.get("text"):
        notes.append(f"In {path}, took {text[0]!r} as the text; --text and --no-header override that.")
    return joined_cells(frame, text)


def _read(
    path: Path,
    options: TextFileOptions,
    notes: list[str],
    usual: dict[str, Any],
    has_header: Callable[[pd.DataFrame], bool],
) -> tuple[pd.DataFrame, bool]:
    by_number = any(name.isdigit() for name in (*options.text, *options.label))
    if options.header is not False:
        own_notes: list[str] = []
        frame = read_table(path, options, as_text=True, notes=own_notes)
        if options.header or (
            not _numbers_are_data(frame, options, usual)
            and (by_number and set(options.text) <= set(frame.columns) or has_header(frame))
        ):
            notes += own_notes
            return frame, True
        notes.append(f"{path} seems to have no header, so its first row is data; --header overrides that.")
    return read_table(path, options, as_text=True, header=False, notes=notes), False


def _numbers_are_data(frame: pd.DataFrame, options: TextFileOptions, usual: dict[str, Any]) -> bool:
    """Whether numbers in the first row are labels, which must not be taken for the names of numbered columns."""
    numbers = {str(place): name for place, name in enumerate(frame.columns, 1) if name.isdigit()}
    if any(name.casefold() in (*_TEXT_NAMES, *_LABEL_NAMES) for name in frame.columns):
        return False
    if options.label:
        suspects = [numbers[place] for place in options.label if place in numbers]
    elif usual.get("header") is False:
        return bool(numbers)
    else:
        by_number = any(name.isdigit() for name in options.text) and len(numbers) < len(frame.columns)
        suspects = list(numbers.values()) if by_number else []
    return any(name in _sample(frame)[name].tolist() for name in suspects)


def named_columns(frame: pd.DataFrame, given: Sequence[str], usual: Sequence[str] | None, flag: str) -> list[str]:
    """The columns that the user named or numbered; failing that, the training table's, if they are all here."""
    if given:
        by_number = {str(number): name for number, name in enumerate(frame.columns, 1)}
        return [
            matching_column(frame.columns, name) or by_number.get(name) or find_column(frame, name, flag)
            for name in given
        ]
    found = [matching_column(frame.columns, name) for name in usual or ()]
    return [name for name in found if name] if all(found) else []


def _find_text(
    frame: pd.DataFrame, options: TextFileOptions, usual: dict[str, Any], besides: Sequence[str] = ()
) -> list[str]:
    if named := named_columns(frame, options.text, usual.get("text"), "--text"):
        return named
    if len(usual.get("text", ())) > 1:
        raise InputError(f"The model reads the columns {listing(usual['text'])}. Name their like here with --text.")
    sample = _sample(frame).drop(columns=list(besides))
    # Letters in distinct cells, so that neither a long label nor a time stamp passes for the text.
    sizes = {name: sum(map(str.isalpha, "".join(set(map(str, sample[name].tolist()))))) for name in sample.columns}
    sizes = {name: size for name, size in sizes.items() if name.casefold() not in _LABEL_NAMES}
    ranked = sorted(sizes, key=sizes.__getitem__, reverse=True)
    known = [name for name in ranked if name.casefold() in _TEXT_NAMES and sizes[name] >= sizes[ranked[0]] / 10]
    if known or len(ranked) == 1 or (ranked and sizes[ranked[0]] > 2 * sizes[ranked[1]]):
        return (known or ranked)[:1]
    raise InputError(f"Name the column of texts with --text.\nThere are {listing(frame.columns)}.")


def _guess_label(others: pd.DataFrame, path: Path) -> str:
    if others.columns.empty:
        raise InputError(
            f"{path} has one column, so no labels. Give a table with a label column, lines that start with"
            " __label__NAME, or a folder for each class."
        )
    known = [name for name in others.columns if name.casefold() in _LABEL_NAMES]
    plain = [name for name in known if name.casefold() in ("label", "labels")]
    likely = plain or known or [name for name in others.columns if _could_be_labels(_sample(others)[name].tolist())]
    if len(likely) == 1 or len(others.columns) == 1:
        return (likely or list(others.columns))[0]
    raise InputError(f"Name the column of labels with --label.\nIt may be {listing(likely or others.columns)}.")


def _could_be_labels(cells: list[Any]) -> bool:
    filled = [str(cell) for cell in cells if cell]
    return len(filled) > len(cells) / 2 and 1 < len(set(filled)) <= max(2, len(filled) / 2)


def _sample(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows from all over, since a file may be sorted by label."""
    return frame.iloc[:: 1 + len(frame) // _SAMPLE_ROWS]


def joined_cells(frame: pd.DataFrame, columns: list[str]) -> list[str]:
    cells = ([" ".join(cell) if isinstance(cell, list) else cell for cell in frame[name].tolist()] for name in columns)
    return ["\n".join(parts) for parts in zip(*cells, strict=True)]


def _labels_in(cell: str | list[str], separator: str | None) -> list[str]:
    parts = cell if isinstance(cell, list) else cell.split(separator) if separator else [cell]
    return [label for label in dict.fromkeys(map(tidy, parts)) if label]


def _marked(frame: pd.DataFrame, columns: list[str]) -> list[list[str]]:
    rows: list[list[str]] = [[] for _ in range(len(frame))]
    for name in columns:
        for labels, (number, cell) in zip(rows, frame[name].items(), strict=True):
            if (mark := str(cell).strip().lower()) in _YES:
                labels.append(name)
            elif mark not in _NO:
                raise InputError(f"Several --label columns must hold 0 or 1, but row {number} of {name!r} is {cell!r}.")
    return rows
