"""Results for standard output or a file, and messages for standard error. A user's text stays text in both."""

import csv
import io
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console, RenderableType
from rich.table import Table

from recurra.files import atomic_write

if TYPE_CHECKING:
    import pandas as pd

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
results = Console(markup=False, highlight=False, emoji=False)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"\s*[-+=@－＋＝＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]|[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.I | re.A)


def printable(text: object) -> str:
    """Text with no codes that a terminal would obey."""
    return _CONTROL.sub("?", str(text))


def say(message: str) -> None:
    console.print(printable(message), soft_wrap=True)


def notes(sentences: Iterable[str]) -> RenderableType:
    bullets = Table.grid(padding=(0, 1))
    bullets.add_column()
    bullets.add_column(overflow="fold")
    for sentence in sentences:
        bullets.add_row("-", printable(sentence))
    return bullets


def write(text: str, path: Path | None = None) -> None:
    """UTF-8, whatever the locale."""
    content = text.encode(errors="replace")
    if path is None or str(path) == "-":
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:
        with atomic_write(path) as file:
            file.write(content)


def to_csv(frame: "pd.DataFrame") -> str:
    """CSV in which no cell is a formula to a spreadsheet: text that would be gets a leading apostrophe."""
    frame = frame.copy()
    for name, column in frame.items():
        if column.dtype.kind == "O":
            frame[name] = column.astype(object).map({value: _defused(value) for value in column.dropna().unique()})
        elif column.dtype.kind == "f":
            frame[name] = _rounded(column)
    # With a CR among the line-end characters, the csv module quotes a cell that holds one.
    text = frame.rename(columns=_defused).to_csv(index=False, lineterminator="\r\n")
    return text.replace("\r\n", "\n")


def rows_to_csv(rows: Iterable[Sequence[str]]) -> str:
    """The same for rows of text, which may differ in length."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_defused, row) for row in rows)
    return text.getvalue().replace("\r\n", "\n")


def to_json(value: Any) -> str:
    return json.dumps(_json_safe(value), indent=2, ensure_ascii=False, default=str) + "\n"


def _defused(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _rounded(column: "pd.Series") -> Any:
    """Drop digits that are only noise: keep nine, and at least two decimals."""
    import numpy as np

    values = column.to_numpy(np.float64, na_value=np.nan)
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(8 - np.floor(np.log10(np.abs(values))), 2, 22)
        rounded = np.round(values * scale) / scale
    return np.where(np.isfinite(rounded), rounded, values)


def _json_safe(value: Any) -> Any:
    """JSON has no NaN."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_safe(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
