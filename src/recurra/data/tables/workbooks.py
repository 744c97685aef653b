"""A sheet of a workbook, as rows of text."""

import io
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from recurra.data.decoding import UNPACKING_ERRORS, open_zip, read_bytes, refuse_expansion, refuse_large_file
from recurra.data.tables import cells
from recurra.data.tables.header import Row
from recurra.errors import InputError, suggest

_TITLE_ROWS = 30


def read_sheet(path: Path, named: str | None, expected: Collection[str], notes: list[str]) -> list[Row]:
    """The sheet named, or the first that mentions an expected column, or the first with any cells."""
    content = read_bytes(path)
    try:
        _refuse_large_parts(content, path)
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
    except BaseException as error:
        # A panic in calamine's Rust is no Exception, and its class cannot be imported.
        if isinstance(error, (CalamineError, *UNPACKING_ERRORS)) or type(error).__name__ == "PanicException":
            raise InputError(f"Cannot read {path} as a workbook: {error!s:.200}.") from None
        raise
    if len(book.sheet_names) > 1 and not named:
        notes.append(f"Read the sheet {sheet.name!r}, of {cells.listing(book.sheet_names)}; --sheet names another.")
    return rows


def _refuse_large_parts(content: bytes, path: Path) -> None:
    """Most workbooks are zip files."""
    if zipfile.is_zipfile(io.BytesIO(content)):
        with open_zip(io.BytesIO(content), path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        refuse_expansion(len(content), size, path)
        refuse_large_file(size, path)


def _promise(sheet: Any, expected: Collection[str]) -> tuple[int, bool]:
    head = {cells.tidy(cells.cell_text(cell)) for row in sheet.to_python(nrows=_TITLE_ROWS) for cell in row} - {""}
    return sum(cells.matching_column(head, name) is not None for name in expected), bool(head)


def _rows(sheet: Any) -> list[Row]:
    return [list(map(cells.cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
