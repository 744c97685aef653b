"""Finds the sources and the targets among a table's columns."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from recurra.data.tables import read_table
from recurra.data.tables.cells import listing, tidy
from recurra.data.text.columns import joined_cells, named_columns
from recurra.data.text.options import PairFileOptions
from recurra.errors import InputError

_SOURCE_NAMES = {"source", "src", "input", "question", "prompt", "original", "raw", "原文"}
_TARGET_NAMES = {"target", "tgt", "trg", "output", "answer", "response", "translation", "reference", "label", "译文"}
_LANGUAGES = "en eng english de german fr french es spanish pt ru russian zh chinese ja japanese 英文 中文"
_KNOWN_NAMES = {*_SOURCE_NAMES, *_TARGET_NAMES, *_LANGUAGES.split(), "id", "text", "sentence", "word"}
_NAME = re.compile(r"[^\W\d][\w/-]{0,24}( \(?[\w-]+\)?){0,2}")
_SAMPLE_ROWS = 2_000


def pair_columns(
    path: Path, options: PairFileOptions, notes: list[str], usual: dict[str, Any], sides: int
) -> tuple[list[list[str]], dict[str, Any]]:
    """The sources and, with two `sides`, the targets; and the columns that held them."""
    frame, header = _read(path, options, notes, usual)
    # Numbered columns are taken from the training table only if this one is as wide.
    alike = usual if header or len(frame.columns) == usual.get("width") else {}
    text = named_columns(frame, options.text, alike.get("text"), "--text")
    label = named_columns(frame, options.label, alike.get("label"), "--label")
    if len(frame.columns) == 1 and not options.text:
        text, label = list(frame.columns), []
    elif not text and len(usual.get("text", ())) > 1:
        raise InputError(f"The model reads the columns {listing(usual['text'])}. Name their like here with --text.")
    was_given = bool(text and (label or sides == 1))
    label = label or _called(frame, _TARGET_NAMES, text)
    text = text or _called(frame, _SOURCE_NAMES, label) or _first_free(frame, label, 1 + (not label))
    label = label or _first_free(frame, text, 1)
    if not text or (sides == 2 and not label):
        raise InputError(
            f"{path} needs a column of sources and one of targets, but has only {listing(map(repr, frame.columns))}."
        )
    if not was_given:
        targets = f" and {label[0]!r} as the targets; --text and --label name" if sides == 2 else "; --text names"
        notes.append(f"In {path}, took column {text[0]!r} as the sources{targets} others.")
    columns = {"text": text, "label": label, "width": len(frame.columns)}
    return [joined_cells(frame, side) for side in (text, label)[:sides]], columns


def _read(path: Path, options: PairFileOptions, notes: list[str], usual: dict[str, Any]) -> tuple[pd.DataFrame, bool]:
    if not options.header:
        own_notes: list[str] = []
        frame = read_table(path, options, as_text=True, header=False, notes=own_notes)
        has_own_names = not all(name.isdigit() for name in frame.columns)  # as Parquet and JSON have
        if has_own_names or options.header is False or not _has_header(frame, options, usual):
            notes += own_notes
            if options.header is None and not has_own_names and not usual:
                notes.append(f"{path} seems to have no header, so its first row is data; --header overrides that.")
            return frame, has_own_names
    return read_table(path, options, as_text=True, notes=notes), True


def _has_header(frame: pd.DataFrame, options: PairFileOptions, usual: dict[str, Any]) -> bool:
    """Whether the first row below any title holds names that are expected or known, or unlike the cells below."""
    rows = [[tidy(cell) for cell in row if cell.strip()] for row in frame.head(20).to_numpy().tolist()]
    first = next((row for row in rows if len(row) >= min(2, len(frame.columns))), [])
    names = {name.casefold() for name in (*options.text, *options.label, *usual.get("text", ()))}
    if any(cell.casefold() in names and not cell.isdigit() for cell in first):
        return True
    if not first or not all(_NAME.fullmatch(cell) for cell in first):
        return False
    if any(cell.casefold() in _KNOWN_NAMES for cell in first):
        return True
    if len(first) == 1 or all(name.isdigit() for name in usual.get("text", ["unknown"])):
        return False
    sample = frame.iloc[1 :: 1 + len(frame) // _SAMPLE_ROWS]
    return any(sum(bool(_NAME.fullmatch(cell)) for cell in sample[name]) < len(sample) / 10 for name in sample)


def _called(frame: pd.DataFrame, names: set[str], taken: Sequence[str]) -> list[str]:
    found = (name for name in frame.columns if re.split(r"[ _]", name.casefold())[0] in names and name not in taken)
    return [name for name in found if not name.casefold().endswith(("id", "lang", "language"))][:1]


def _first_free(frame: pd.DataFrame, taken: Sequence[str], needed: int) -> list[str]:
    """The first column not taken. While `needed` others are left, one of ids or of a single value is passed over."""
    free = [name for name in frame.columns if name not in taken]

    def is_bookkeeping(name: str) -> bool:
        cells = {str(cell).strip() for cell in frame[name].head(_SAMPLE_ROWS)} - {""}
        return name.casefold() == "id" or all(map(str.isdigit, cells)) or len(cells) == 1 < len(frame)

    while len(free) > needed and is_bookkeeping(free[0]):
        del free[0]
    return free[:1]
