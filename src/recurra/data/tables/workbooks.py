"""A sheet of a workbook, as rows of text."""

import io
import re
import zipfile
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from recurra import limits
from recurra.data.decoding import UNPACKING_ERRORS, open_zip, read_bytes, refuse_expansion, refuse_large_file
from recurra.data.tables import cells
from recurra.data.tables.header import Row
from recurra.errors import InputError, suggest

_TITLE_ROWS = 30
_SHEET_PART = re.compile(r"xl/worksheets/[^/]+\.xml")
_DIMENSION = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*+><[fvi]')


def read_sheet(path: Path, named: str | None, expected: Collection[str], notes: list[str]) -> list[Row]:
    """The sheet named, or the first that mentions an expected column, or the first with any cells."""
    content = read_bytes(path)
    try:
        _refuse_large_parts(content, path, every_sheet=not named)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if named and named not in book.sheet_names:
            raise InputError(
                f"{path} has no sheet {named!r}.{suggest(named, book.sheet_names)}\nIts sheets are"
                f" {cells.listing(book.sheet_names)}."
            )
        sheets = (
            book.get_sheet_by_name(name, load_merged_cells=False) for name in ([named] if named else book.sheet_names)
        )
        sheet = max(sheets, key=lambda sheet: _promise(sheet, expected), default=None)
        if sheet is None or sheet.end is None:
            return []
        # However well it packs, a filled cell takes a byte of the file.
        cells.refuse_large_table(sheet.end[0] + 1, sheet.end[1] + 1, len(content), path)
        rows = _rows(sheet)
    except InputError:
        raise
    except BaseException as error:
        panicked = type(error).__name__ == "PanicException"  # from Rust: no Exception, and not to be imported
        if panicked or isinstance(error, (CalamineError, ValueError, *UNPACKING_ERRORS)):
            raise InputError(f"Cannot read {path} as a workbook: {error!s:.200}.") from None
        raise
    if len(book.sheet_names) > 1 and not named:
        notes.append(f"Read the sheet {sheet.name!r}, of {cells.listing(book.sheet_names)}; --sheet names another.")
    return rows


def _refuse_large_parts(content: bytes, path: Path, every_sheet: bool) -> None:
    """Most workbooks are zip files. Calamine allocates a sheet's whole rectangle before it can be asked its size."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    with open_zip(io.BytesIO(content), path) as archive:
        refuse_expansion(len(content), size := sum(member.file_size for member in archive.infolist()), path)
        refuse_large_file(size, path)
        for name in filter(_SHEET_PART.fullmatch, archive.namelist() if every_sheet else ()):
            with archive.open(name) as sheet:
                rows, columns = _extent(_DIMENSION.findall(sheet.read(1 << 12)))
                if not 0 < rows * columns <= limits.FREE_SPARSE_CELLS:  # it counts cells that have only a style
                    sheet.seek(0)
                    extents = [
                        _extent(_FILLED_CELL.findall(block)) for block in iter(partial(sheet.read, 1 << 22), b"")
                    ]
                    rows, columns = map(max, zip((0, 0), *extents, strict=True))
                    cells.refuse_large_table(rows, columns, len(content), path)


def _extent(references: list[tuple[bytes, bytes]]) -> tuple[int, int]:
    """The last row and column among cells such as (b"AB", b"12")."""
    letters = max({column for column, _ in references}, key=lambda column: (len(column), column), default=b"")
    columns = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
    return max((int(row) for _, row in references), default=0), columns


def _promise(sheet: Any, expected: Collection[str]) -> tuple[int, bool]:
    head = {cells.tidy(cells.cell_text(cell)) for row in sheet.to_python(nrows=_TITLE_ROWS) for cell in row} - {""}
    return sum(cells.matching_column(head, name) is not None for name in expected), bool(head)


def _rows(sheet: Any) -> list[Row]:
    return [list(map(cells.cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
