"""One way in for every kind of table."""

import io
import json
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recurra.data.decoding import DECOMPRESSORS, open_binary, read_text
from recurra.data.options import FileOptions
from recurra.data.tables import cells
from recurra.data.tables.delimited import DelimitedText, plain_lines
from recurra.data.tables.header import SAMPLE_ROWS, Row, column_names, find_header, first_full_row
from recurra.data.tables.numbers import likely_decimal_mark
from recurra.errors import InputError, suggest

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(
    source: Any,
    options: FileOptions | None = None,
    *,
    as_text: bool = False,
    header: bool = True,
    expected: Collection[str] = (),
    notes: list[str] | None = None,
) -> pd.DataFrame:
    """A file or a frame as a frame with unique names, indexed by the row numbers that its owner sees.

    CSV and workbook cells come as text, exactly as written. With `as_text` so do those of typed sources, but for
    lists. `expected` names columns that help to tell the header from titles. `attrs["decimal"]` is the decimal mark
    that the table as a whole seems to use, or None.
    """
    reading = _Reading(options or FileOptions(), as_text, header, expected, [] if notes is None else notes)
    frame = reading.file(Path(source)) if isinstance(source, str | os.PathLike) else reading.typed(source)
    if frame.empty:
        raise InputError(f"{source if isinstance(source, str | os.PathLike) else 'The table'} has no rows of data.")
    return frame


class _Reading:
    def __init__(
        self, options: FileOptions, as_text: bool, header: bool, expected: Collection[str], notes: list[str]
    ) -> None:
        self.options, self.as_text, self.header, self.expected, self.notes = options, as_text, header, expected, notes

    def file(self, path: Path) -> pd.DataFrame:
        suffix = (path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()
        if suffix in _WORKBOOKS:
            return self.workbook(path)
        if suffix in (".parquet", ".pq"):
            return self.parquet(path)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return self.typed(_records(self.text_of(path), path))
        text = DelimitedText(self.text_of(path), str(path), self.options.separator)
        names, start = self.find_names(text.head, path)
        frame = self.labelled(text.rows_from(start, len(names)), names, start)
        frame.attrs["decimal"] = likely_decimal_mark(text.head[start:], text.separator)
        return frame

    def text_of(self, path: Path) -> str:
        return plain_lines(read_text(path, self.options.encoding, self.notes))

    def workbook(self, path: Path) -> pd.DataFrame:
        from python_calamine import CalamineError, CalamineWorkbook

        with open_binary(path) as stream:
            try:
                book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
                sheet, rows = self.find_sheet(book, path)
            except CalamineError as error:
                raise InputError(f"Cannot read {path} as a workbook: {error}.") from None
        if len(book.sheet_names) > 1 and not self.options.sheet:
            self.notes.append(f"Read the sheet {sheet!r}, of {cells.listing(book.sheet_names)}; --sheet names another.")
        names, start = self.find_names(rows[:SAMPLE_ROWS], path)
        frame = self.labelled(pd.DataFrame(rows[start:], columns=range(len(names)), dtype=cells.TEXT), names, start)
        frame.attrs["decimal"] = "."
        return frame

    def find_sheet(self, book: Any, path: Path) -> tuple[str, list[Row]]:
        """The sheet named, or the first that mentions an expected column, or the first with any cells."""
        named = self.options.sheet
        if named and named not in book.sheet_names:
            raise InputError(
                f"{path} has no sheet {named!r}.{suggest(named, book.sheet_names)}\nIts sheets are"
                f" {cells.listing(book.sheet_names)}."
            )

        def rows_of(sheet: str, limit: int | None = None) -> list[Row]:
            rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False, nrows=limit)
            return [[cells.cell_text(cell) for cell in row] for row in rows]

        def promise(sheet: str) -> tuple[int, bool]:
            head = {cells.tidy(cell) for row in rows_of(sheet, 30) for cell in row} - {""}
            return sum(cells.matching_column(head, name) is not None for name in self.expected), bool(head)

        sheet = named or (max(book.sheet_names, key=promise) if len(book.sheet_names) > 1 else book.sheet_names[0])
        return sheet, rows_of(sheet)

    def parquet(self, path: Path) -> pd.DataFrame:
        import pyarrow.parquet

        with open_binary(path) as stream:
            try:
                return self.typed(pyarrow.parquet.ParquetFile(stream).read().to_pandas())
            except pyarrow.ArrowException as error:
                raise InputError(f"Cannot read {path} as Parquet: {error}") from None

    def typed(self, source: Any) -> pd.DataFrame:
        if hasattr(source, "collect") and not isinstance(source, pd.DataFrame | pd.Series):  # a Polars LazyFrame
            source = source.collect()
        if hasattr(type(source), "to_pandas"):
            source = source.to_pandas()
        try:
            frame = pd.DataFrame(source)
        except (TypeError, ValueError):
            raise InputError(f"A table must be a path or a DataFrame, not {type(source).__name__}.") from None
        index = frame.index
        if any(index.names) or isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.MultiIndex):
            kept = [level for level, name in enumerate(index.names) if name not in frame.columns]
            frame = frame.reset_index(level=kept) if kept else frame
        frame = frame.set_axis(column_names(list(frame.columns), self.notes), axis=1).set_axis(
            pd.RangeIndex(1, len(frame) + 1)
        )
        if self.as_text:
            frame = pd.DataFrame({name: _text_or_lists(frame[name]) for name in frame.columns})
        frame.attrs = {"decimal": None}
        return frame

    def find_names(self, head: Sequence[Row], path: Path) -> tuple[Row, int]:
        """The header's cells, and the index of the row at which the data starts."""
        if not any("".join(row).strip() for row in head):
            raise InputError(f"{path} is empty.")
        if not self.header:
            return [str(position + 1) for position in range(max(map(len, head)))], 0
        header, start = (full := first_full_row(head), full + 1) if self.as_text else find_header(head, self.expected)
        if header == start:
            self.notes.append("The table has no row of names, so its columns are called 'column 1' and so on.")
            return [""] * len(head[header]), start
        if skipped := sum(bool("".join(row).strip()) for row in head[:start]) - 1:
            self.notes.append(
                f"Took row {header + 1} as the column names, and skipped {cells.counted(skipped, 'row')} of titles or"
                " units."
            )
        return head[header], start

    def labelled(self, frame: pd.DataFrame, names: Row, start: int) -> pd.DataFrame:
        """Name the columns and number the rows, and drop those that are only layout."""
        frame = frame.set_axis(pd.RangeIndex(start + 1, start + 1 + len(frame)))
        frame.columns = pd.Index(column_names(names, self.notes))
        unnamed = [column for column, name in zip(frame.columns, names, strict=True) if not name.strip()]
        frame = frame.drop(columns=[column for column in unnamed if _is_blank(frame[column]).all()])
        blank = np.ones(len(frame), bool)
        for column in frame.columns:
            if blank.any():
                blank &= _is_blank(frame[column])
        if len(frame.columns) == 1:  # there, a blank row between others is an empty cell
            blank = np.logical_and.accumulate(blank[::-1])[::-1]
        return frame[~blank] if blank.any() else frame


def _is_blank(column: pd.Series) -> np.ndarray:
    return ((column == "") | column.str.isspace()).to_numpy(bool)


def _text_or_lists(column: pd.Series) -> pd.Series:
    if column.dtype != object:
        return cells.as_text(column)
    values = [
        [cells.cell_text(item) for item in cell]
        if isinstance(cell, list | tuple | np.ndarray)
        else cells.cell_text(cell)
        for cell in column
    ]
    return pd.Series(values, column.index, dtype=object)


def _records(text: str, path: Path) -> pd.DataFrame:
    """JSON Lines, or one JSON array of objects."""
    records: list[dict[str, Any]] = []
    is_array = text[:100].lstrip().startswith("[")
    for number, line in enumerate([text] if is_array else text.split("\n"), 1):
        try:
            parsed = json.loads(line, strict=False) if line.strip() else None
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"Line {getattr(error, 'lineno', 1) + number - 1:,} of {path} is not valid JSON."
            ) from None
        found = [] if parsed is None else parsed if is_array else [parsed]
        if not all(isinstance(record, dict) for record in found):
            raise InputError(f"Line {number:,} of {path} is not a JSON object with a name for each value.")
        records += found
    return pd.DataFrame(records, dtype=object)
