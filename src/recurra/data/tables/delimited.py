"""CSV and its relatives, read as text."""

import csv
import io
import re
from contextlib import suppress
from itertools import pairwise

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from recurra import limits
from recurra.data.tables.cells import TEXT, refuse_large_table
from recurra.data.tables.header import SAMPLE_ROWS, Row, is_value, most_common
from recurra.errors import InputError

_SEPARATORS = "\t;|,"  # on a tie the earlier wins, since commas also occur inside numbers and sentences
_NO_SEPARATOR = "\x1f"
_SAMPLE_BYTES = 1 << 22
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?\n')
_CODE_FENCE = re.compile(rb"\s*```\w*\n")


def plain_lines(text: bytes) -> bytes:
    """UTF-8 whose lines end in LF, without the code fence that it may have been copied with."""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    if b"\r" in text and text.count(b"\r") > 2 * text.count(b"\n"):  # else a lone CR is part of a cell
        text = text.replace(b"\r", b"\n")
    if fence := _CODE_FENCE.match(text):
        text = b"\n" + text[fence.end() :].rstrip().removesuffix(b"```")
    return text


class DelimitedText:
    """A file's UTF-8, with its separator and its use of quotes worked out. `head` holds its first rows."""

    def __init__(self, text: bytes, name: str, separator: str | None) -> None:
        self.name = name
        if hint := _EXCEL_HINT.match(text):
            separator, text = separator or hint[1].decode(), b"\n" + text[hint.end() :]
        if b"\0" in text:
            if text.count(b"\0") > len(text) / 50:
                raise InputError(f"{name} is not a text table. If it is text, name its --encoding, such as utf-16-le.")
            text = text.replace(b"\0", b"")
        _refuse_long_line(text, name)
        self.text = text
        sample = text[:_SAMPLE_BYTES].split(b"\n", SAMPLE_ROWS)[:SAMPLE_ROWS]
        lines = [line.decode(errors="ignore").replace("\r", " ") for line in sample]
        self.separator = _named_separator(separator) if separator else _find_separator(lines)
        self.stray_quote = self._first_stray_quote(lines)
        self.quoting: int = csv.QUOTE_MINIMAL if self.stray_quote is None else csv.QUOTE_NONE
        self.head, self._lines_read = _split(lines, self.separator, self.quoting)
        limits.refuse_over(max(map(len, self.head), default=0), limits.COLUMNS, f"{name} has {{}} columns")

    def rows_from(self, start: int, width: int) -> pd.DataFrame:
        """The cells from row `start` on, in `width` numbered columns. Short rows are padded, long ones refused."""
        text, position = self.text, 0
        self.text = b""  # a large file is not held beside its cells
        for _ in range(self._lines_read[start - 1] if start else 0):
            position = text.find(b"\n", position) + 1 or len(text)
        body, quoted = memoryview(text)[position:], self.stray_quote is None and text.find(b'"', position) >= 0
        spaced = self.separator == " " or (quoted and _has_spaced_quotes(text[:10_000], self.separator))
        room = max(width, *(len(row) for row in self.head[start:] or [()])) + 2
        if room > limits.SPARSITY:  # a line, even an empty one, becomes that many cells
            refuse_large_table(text.count(b"\n"), room - 2, len(text), self.name)
        if not spaced and b"\r" not in text:
            with suppress(pa.ArrowInvalid):
                return self._read_rectangle(body, width, quoted)
        return self._read_ragged(body, start, width, room, spaced)

    def _read_rectangle(self, body: memoryview, width: int, quoted: bool) -> pd.DataFrame:
        names = [str(column) for column in range(width)]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 20),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
        return table.to_pandas(types_mapper=lambda _: TEXT)

    def _read_ragged(self, body: memoryview, start: int, width: int, room: int, spaced: bool) -> pd.DataFrame:
        padding = (self.separator.join(["-"] * room) + "\n").encode()  # pandas takes the width from the first row
        try:
            frame = pd.read_csv(  # type: ignore[call-overload]
                io.BytesIO(padding + body),
                sep=self.separator,
                lineterminator="\n",
                quoting=self.quoting,
                dtype=TEXT,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=spaced,
            )
        except pd.errors.ParserError as error:
            line = re.search(r"line (\d+)", str(error))
            raise self._too_long(start + int(line[1]) - 1 if line else start + 1, width) from None
        spills = (frame.iloc[:, width:].apply(lambda column: column.str.strip()) != "").any(axis=1)
        if spills.any():
            raise self._too_long(start + 1 + int(spills.argmax()), width)
        return frame.iloc[:, :width]

    def _too_long(self, row: int, width: int) -> InputError:
        if self.stray_quote is not None and self.separator != "\t":
            return InputError(f"Line {self.stray_quote:,} of {self.name} opens a quote that is not properly closed.")
        return InputError(
            f"Row {row:,} of {self.name} has more than the table's {width} cells. Put quotes around a cell that"
            f" contains {self.separator!r}, or name another --separator."
        )

    def _first_stray_quote(self, lines: list[str]) -> int | None:
        """The line of the first cell that starts with a quote yet is not a quoted cell. Then all quotes are text."""
        if b'"' not in self.text:
            return None
        # Where every line has the same number of tabs, no quoted cell runs over several.
        aligned = self.separator == "\t" and len({line.count("\t") for line in lines if line}) == 1
        inside = r'[^"\n\t]' if aligned else '[^"]'
        edge = rf"[^{re.escape(self.separator)}\n]"
        pattern = rf'(?:[^"]++|(?<={edge})"|"(?:{inside}++|"")*+" *(?!{edge}))*+'
        # The match need not walk to the end of a file whose only quotes are in its header.
        sound = re.compile(pattern.encode()).match(self.text, 0, stop := self.text.rfind(b'"') + 100)
        if not sound or sound.end() == min(stop, len(self.text)):
            return None
        return self.text.count(b"\n", 0, sound.end()) + 1


def _has_spaced_quotes(text: bytes, separator: str) -> bool:
    """Whether a space comes between a separator and a quoted cell, and not just within one."""
    quoted_cell = rf'(?<![^{re.escape(separator)}\n])"(?:[^"]|"")*+"?'
    return f'{separator} "'.encode() in re.sub(quoted_cell.encode(), b"-", text)


def _refuse_long_line(text: bytes, name: str) -> None:
    start = 0
    while len(text) - start > limits.LINE_LENGTH:
        if not (after := text.rfind(b"\n", start, start + limits.LINE_LENGTH + 1) + 1):
            line = text.count(b"\n", 0, start) + 1
            raise InputError(f"Line {line:,} of {name} is longer than the limit of {limits.LINE_LENGTH:,} bytes.")
        start = after


def _named_separator(separator: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(f"separator must be one character, 'tab' or 'space', not {separator!r}.")
    return separator


def _split(lines: list[str], separator: str, quoting: int) -> tuple[list[Row], list[int]]:
    """Rows of cells, and the number of lines read by the end of each."""
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)  # type: ignore[arg-type]
    rows: list[Row] = []
    lines_read, usual_limit = [], csv.field_size_limit(_SAMPLE_BYTES)
    try:
        for row in reader:
            rows.append(row)
            lines_read.append(reader.line_num)
    finally:
        csv.field_size_limit(usual_limit)
    return rows, lines_read


def _find_separator(lines: list[str]) -> str:
    """The separator under which most neighbouring rows have the same number of cells."""
    scores = {separator: _steadiness(lines, separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] >= 0 else _NO_SEPARATOR


def _steadiness(lines: list[str], separator: str) -> float:
    """The share of rows as wide as both the row above and most others; -1 if the separator is just text."""
    quoting = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
    rows = [row for row in _split(lines, separator, quoting)[0] if "".join(row).strip()]
    widths = [len(row) for row in rows]
    if max(widths, default=1) == 1:
        return -1
    usual = most_common([width for width in widths if width > 1])
    steady = sum(above == below == usual for above, below in pairwise(widths))
    if widths[0] == 1:  # a title above the table, or the name of its only column
        first = widths.index(usual)
        commas_in_numbers = separator == "," and first < 3 and all(map(is_value, rows[first]))
        is_table = steady > 0.6 * len(rows) or steady == widths.count(usual) - 1 > 1
        if commas_in_numbers or not is_table:
            return -1
    return steady / len(rows)
