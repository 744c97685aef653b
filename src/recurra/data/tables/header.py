"""Finding the column names among a table's first rows, below any titles and above any units."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from recurra.data.tables.cells import tidy

Row = Sequence[str]

SAMPLE_ROWS = 300
_VALUE = re.compile(r"[-+$€£¥(]{0,2}\.?\d[\d\s.,:/+\-TZeE%)]*")


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date rather than a name."""
    return bool(_VALUE.fullmatch(cell.strip()))


def most_common(counts: Collection[int]) -> int:
    """The commonest count, the largest on a tie."""
    return max(Counter(counts).items(), key=lambda item: item[::-1])[0]


def first_full_row(rows: Sequence[Row]) -> int:
    """The first row with too many cells to be a title."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = most_common([count for count in filled if count])

    def is_full(row: Row, count: int) -> bool:
        unnamed_index = count > 0 and len(row) >= usual and not row[0].strip()
        return count + unnamed_index >= usual or count > max(usual / 2, 2)

    return list(map(is_full, rows, filled)).index(True)


def find_header(rows: Sequence[Row], expected: Collection[str] = ()) -> tuple[int, int]:
    """The index of the header, and of the first row of data, in a table of measurements.

    `expected` are names that the header should hold. Where there is no header, the two are the same.
    """
    values = [sum(map(is_value, row)) for row in rows]
    usual = most_common([count for count in values if count] or [0])
    body = next((index for index, count in enumerate(values) if count >= usual), 0)
    wanted = {tidy(name).casefold() for name in expected}

    def likeness(index: int) -> tuple[int, int, int]:
        """How like a header a row is: by expected names, then by words that are no units, then by lying lower."""
        cells = {tidy(cell).casefold() for cell in rows[index]} - {""}
        names = [cell for cell in cells if not is_value(cell) and cell[0] not in "([#"]
        return len(cells & wanted), len(names) - (len(cells) - len(names)), index

    full = first_full_row(rows)
    if all(map(is_value, rows[full])) and likeness(full)[0] == 0:
        return full, full
    rows_of_words = sum(count == 0 and any(row) for count, row in zip(values, rows, strict=True))
    if body <= full or rows_of_words > len(rows) / 2:
        return full, full + 1
    header = max(range(full, body), key=likeness)
    start = next(index for index in range(header + 1, len(rows)) if values[index])
    return header, start if start - header <= 3 else header + 1


def column_names(cells: Sequence[object], notes: list[str]) -> list[str]:
    """Names that are tidy and unique. An unnamed column is called by its position."""
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = given = tidy(str(cell)) or f"column {position}"
        while name in names:
            name = f"{name} ({position})"
        if name != given:
            notes.append(f"Two columns are named {given!r}; the later one is called {name!r} here.")
        names[name] = None
    return list(names)
