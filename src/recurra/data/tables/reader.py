"""One way in for every kind of table."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recurra.data.decoding import format_suffix, read_bytes, read_utf8, refuse_large_file
from recurra.data.options import FileOptions
from recurra.data.tables import cells
from recurra.data.tables.delimited import DelimitedText, plain_lines
from recurra.data.tables.header import SAMPLE_ROWS, Row, column_names, find_header, first_full_row
from recurra.data.tables.numbers import likely_decimal_mark
from recurra.data.tables.records import read_records
from recurra.errors import InputError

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
        suffix = format_suffix(path)
        if suffix in _WORKBOOKS:
            return self.workbook(path)
        if suffix in (".parquet", ".pq"):
            return self.parquet(path)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return self.typed(read_records(self.text_of(path).decode(), path))
        text = DelimitedText(self.text_of(path), str(path), self.options.separator)
        names, start = self.find_names(text.head, path)
        frame = self.labelled(text.rows_from(start, len(names)), names, start)
        frame.attrs["decimal"] = likely_decimal_mark(text.head[start:], text.separator)
        return frame

    def text_of(self, path: Path) -> bytes:
        return plain_lines(read_utf8(path, self.options.encoding, self.notes))

    def workbook(self, path: Path) -> pd.DataFrame:
        from recurra.data.tables.workbooks import read_sheet

        rows = read_sheet(path, self.options.sheet, self.expected, self.notes)
        names, start = self.find_names(rows[:SAMPLE_ROWS], path)
        frame = self.labelled(pd.DataFrame(rows[start:], columns=range(len(names)), dtype=cells.TEXT), names, start)
        frame.attrs["decimal"] = "."
        return frame

    def parquet(self, path: Path) -> pd.DataFrame:
        import pyarrow.parquet

        content = read_bytes(path)
        try:
            file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
            rows, columns = file.metadata.num_rows, file.metadata.num_columns
            cells.refuse_large_table(rows, columns, rows * columns, path)
            refuse_large_file(sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)), path)
            table = file.read()
            table.validate(full=True)
            return self.typed(table.to_pandas())
        except InputError:
            raise
        except (
            pyarrow.ArrowException,
            OSError,
            ValueError,
            TypeError,
            LookupError,
        ) as error:  # pandas' notes in it too
            raise InputError(f"Cannot read {path} as Parquet: {error!s:.200}") from None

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
