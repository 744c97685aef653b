"""Columns of text, and finding a column by its name."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recurra import limits
from recurra.errors import InputError, suggest
from recurra.phrases import counted as counted
from recurra.phrases import listing as listing

TEXT = pd.StringDtype("pyarrow")


def tidy(text: str) -> str:
    """A name or label without the differences that nobody can see."""
    return unicodedata.normalize("NFC", text).replace("\0", "").strip()


def release_memory() -> None:
    """Call this when done with a table. Arrow would otherwise hold on to its text all through training."""
    pa.default_memory_pool().release_unused()


def narrowed(text: pd.Series) -> pd.Series:
    """Text without outer spaces, and with full-width characters and odd spaces as ordinary ones."""
    is_ascii = pc.all(pc.string_is_ascii(pa.array(text))).as_py()
    return (text if is_ascii else text.str.normalize("NFKC")).str.strip()


def cast(text: Any, kind: pa.DataType) -> np.ndarray:
    """Parse an Arrow array of text, or raise ArrowInvalid. Failing cells are slow, so a few are tried first."""
    text[:100].cast(kind)
    return text.cast(kind).to_numpy(zero_copy_only=False)


def cell_text(value: object) -> str:
    """A typed cell as a CSV file would hold it."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float | np.floating):
        return str(int(value)) if value.is_integer() else "" if value != value else str(value)
    return "" if pd.isna(value) is True else str(value)


def as_text(column: pd.Series) -> pd.Series:
    """A column as strings, with "" for an empty cell."""
    if isinstance(column.dtype, pd.StringDtype):
        return column.astype(TEXT).fillna("")
    codes, values = distinct(column)
    return pd.Series(
        pd.array([cell_text(value) for value in values], dtype=TEXT).take(codes), column.index, name=column.name
    )


def distinct(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """The column's different values, and each row's place among them. Slow work is done once for each value."""
    if column.dtype == TEXT and len(column):  # Arrow's 32-bit codes need no copies
        encoded = pc.dictionary_encode(pa.table({"": pa.array(column)})[0], null_encoding="encode")
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
        return codes, pd.Series(encoded.chunks[-1].dictionary, dtype=TEXT, name=column.name)
    try:
        codes, values = pd.factorize(column, use_na_sentinel=False)
    except TypeError:
        raise InputError(f"Column {column.name!r} holds lists or records, not single values.") from None
    return codes, pd.Series(values, name=column.name)


def matching_column(columns: Iterable[str], name: str) -> str | None:
    """The column of that name or, failing that, the only one that differs from it just in case."""
    columns, name = list(columns), tidy(name)
    alike = [name] if name in columns else [column for column in columns if column.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def find_column(frame: pd.DataFrame, name: str | int, role: str = "") -> str:
    found = matching_column(frame.columns, str(name))
    if found is None:
        raise InputError(
            f"The table has no column {str(name)!r}{role and f' for {role}'}.{suggest(str(name), frame.columns)}\n"
            f"Its columns are {listing(frame.columns)}."
        )
    return found


def refuse_large_table(rows: int, columns: int, filled: int, name: object) -> None:
    """`filled` is the most cells that can hold anything. Empty ones take memory too."""
    limits.refuse_over(columns, limits.COLUMNS, f"{name} has {{}} columns")
    limits.refuse_over(rows * columns, limits.TABLE_CELLS, f"{name} has {{}} cells")
    if rows * columns > max(limits.FREE_SPARSE_CELLS, limits.SPARSITY * filled):
        raise InputError(
            f"{name} spans {rows:,} rows and {columns:,} columns, but nearly all their cells are empty."
            " Look for a stray cell far from the table."
        )
