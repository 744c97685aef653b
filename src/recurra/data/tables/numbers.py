"""Numbers as people write them: either decimal mark, grouped thousands, currencies, units, yes and no."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recurra.data.tables.cells import as_text, cast, distinct, narrowed
from recurra.errors import InputError

_EMPTY = ["", "na", "n/a", "n.a.", "nan", "null", "none", "<na>", "-", "--", "–", "—", "?", ".", "..", "\\n"]
_EMPTY += ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"]
_ANSWERS = dict.fromkeys(["yes", "true", "y", "t", "on", "是"], "1") | dict.fromkeys(
    ["no", "false", "n", "f", "off", "否"], "0"
)
_WHOLE = r"(?:\d+|[1-9]\d{0,2}(?:GROUP\d{2,3})*GROUP\d{3})"  # groups of two are Indian
_NUMBER = {
    mark: rf"[-+]?(?:(?:{_WHOLE.replace('GROUP', group)}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf(?:inity)?)"
    for mark, group in ((".", "[, '’]"), (",", "[. '’]"))
}
_THOUSANDS_OR_DECIMALS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


class NotNumbers(InputError):
    """Some of a column's values are not numbers. `mostly_words` suggests that it holds categories."""

    def __init__(self, message: str, mostly_words: bool) -> None:
        super().__init__(message)
        self.mostly_words = mostly_words


def likely_decimal_mark(rows: Sequence[Sequence[str]], separator: str) -> str | None:
    """The mark of the cells that can be read only one way, if they agree; or else the separator's usual companion."""
    plain = re.compile(r"[-+]?\d+([.,])\d+")
    found = {
        match[1]
        for row in rows
        for cell in row[:50]
        if (match := plain.fullmatch(cell.strip())) and not re.fullmatch(_THOUSANDS_OR_DECIMALS, match[0])
    }
    if len(found) == 1:
        return found.pop()
    return {",": ".", ";": "?"}.get(separator)


def read_numbers(
    column: pd.Series, *, decimal: str | None = None, likely: str | None = None, missing: Collection[str] = ()
) -> tuple[np.ndarray, str | None]:
    """A column as float64, with NaN for an empty cell, and how it was read if that took an assumption.

    `decimal` is the mark that the user named. `likely` settles a column whose own values leave the mark open;
    "?" means that even a point is in doubt. Cells whose text is in `missing` become infinite.
    """
    if pd.api.types.is_numeric_dtype(column.dtype) and not pd.api.types.is_complex_dtype(column.dtype):
        return column.to_numpy(np.float64, copy=True, na_value=np.nan), None
    text = as_text(column)
    if decimal == "." or (decimal is None and likely in (".", None)):
        try:
            return _plain_numbers(text), None
        except pa.ArrowInvalid:
            pass

    codes, written = distinct(text)
    values = narrowed(written)
    named = values.isin(list(missing)).to_numpy(bool)
    values = values.str.lower()
    empty = values.isin(_EMPTY).to_numpy(bool) | named
    values, how = _bare(values[~empty])
    fits = {
        mark: values.str.fullmatch(pattern.replace(r"\d", "[0-9]")).to_numpy(bool) for mark, pattern in _NUMBER.items()
    }
    mark = decimal or max(".,", key=lambda mark: (fits[mark].sum(), mark == likely))

    def cell(place: int) -> str:
        code = values.index[place]
        return (
            f"Row {column.index[int(np.argmax(codes == code))]:,} of column {column.name!r} holds {written[code]!r:.60}"
        )

    if not fits[mark].all():
        raise NotNumbers(
            f"{cell(int(fits[mark].argmin()))}, which is not a number"
            f"{f' with {mark!r} as its decimal mark' if (fits['.'] | fits[',']).all() else ''}."
            " Correct it, or name it with --missing.",
            mostly_words=bool((fits["."] | fits[","]).mean() <= 0.5),
        )
    doubtful = values.str.fullmatch(_THOUSANDS_OR_DECIMALS).to_numpy(bool)
    if decimal is None and fits["."].all() and fits[","].all() and doubtful.any() and likely not in (".", ","):
        raise InputError(f"{cell(int(doubtful.argmax()))}: thousands or decimals? Pass --decimal . or --decimal ,")
    if values.str.contains("," if mark == "." else "[,.]").any() and decimal is None:
        how.append("commas between thousands" if mark == "." else "a decimal comma")
    values = values.str.replace("[, '’]" if mark == "." else "[. '’]", "", regex=True).str.replace(",", ".")
    numbers = np.where(named, np.inf, np.nan)
    numbers[~empty] = _plain_numbers(values)
    return numbers[codes], " and ".join(how) or None


def _plain_numbers(text: pd.Series) -> np.ndarray:
    cells = pa.array(text)
    empty = pc.is_in(cells, pa.array(["", "NA"], cells.type))
    cells = pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells
    return np.require(cast(cells, pa.float64()), requirements="W")


def _bare(values: pd.Series) -> tuple[pd.Series, list[str]]:
    """Values without the currency or unit that they share, and what was taken off."""
    if len(values) and values.isin([*_ANSWERS, "0", "1"]).all() and values.isin(list(_ANSWERS)).any():
        return values.replace(_ANSWERS), ["yes as 1 and no as 0"]
    how = []
    values = values.str.replace("−", "-").str.replace(r"^\((.*\d.*)\)$", r"-\1", regex=True)
    signs = [sign for sign in "$€£¥₹₩%" if values.str.contains(sign, regex=False).any()]
    if len(signs) == 1 and (signs != ["%"] or values.str.endswith("%").all()):
        values = values.str.replace(rf" ?[{signs[0]}] ?", "", regex=True)
        how.append(f"the sign {signs[0]} dropped")
    unit = re.fullmatch(r".*\d( ?[^\d.,]{1,10})", values.iloc[0]) if len(values) else None
    if unit and values.str.endswith(unit[1]).all():
        values = values.str.removesuffix(unit[1])
        how.append(f"the unit {unit[1].strip()!r} dropped")
    return values, how
