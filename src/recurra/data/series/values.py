"""A table's columns as numbers, categories and series labels."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from recurra import limits
from recurra.data.options import SeriesOptions
from recurra.data.series.layout import Columns
from recurra.data.tables.cells import as_text, counted, distinct, listing, tidy
from recurra.data.tables.numbers import NotNumbers, read_numbers
from recurra.errors import InputError
from recurra.options import as_tuple

_LARGEST = 1e30  # beyond this a value is a logger's code for "missing", and would overflow float32 arithmetic
_WHOLE_AS_FLOAT = r"^(-?\d+)[.,]00?$"  # pandas writes the code 1 as 1.0 once its column has an empty cell


class Values:
    """Reads columns into float64 arrays: numbers, or category codes (0 if unseen). NaN is missing in both."""

    def __init__(self, frame: pd.DataFrame, options: SeriesOptions, likely_decimal: str | None) -> None:
        self.frame, self.options, self.decimal = frame, options, likely_decimal
        self.missing_text = [str(value).strip() for value in as_tuple(options.missing)]
        sentinels = pd.to_numeric(pd.Series(self.missing_text, dtype=str).str.replace(",", "."), errors="coerce")
        self.sentinels = sentinels.dropna().to_numpy(np.float64)
        self.arrays: dict[str, np.ndarray] = {}
        self.masked: dict[str, np.ndarray] = {}  # rows that held a sentinel or an infinity
        self.categories: dict[str, list[str]] = {}
        self._readings: dict[str, list[str]] = defaultdict(list)
        self._notes: list[str] = []

    def add_numbers(self, name: str) -> None:
        column = self.frame[name]
        numbers, how = read_numbers(
            column, decimal=self.options.decimal, likely=self.decimal, missing=self.missing_text
        )
        if how:
            self._readings[how].append(name)
            self.decimal = "," if "decimal comma" in how else self.decimal
        sentinels = self.sentinels.astype(np.float32) if column.dtype == np.float32 else self.sentinels
        masked = np.flatnonzero((numbers > _LARGEST) | (numbers < -_LARGEST) | np.isin(numbers, sentinels))
        numbers[masked] = np.nan
        self.arrays[name], self.masked[name] = numbers, masked
        if len(masked):
            cause = f"{listing(self.missing_text)} or infinite" if self.missing_text else "infinite"
            self._notes.append(f"Masked {counted(len(masked), 'value')} of {name} for being {cause}.")
        elif (sentinel := _likely_sentinel(numbers)) is not None:
            self._notes.append(
                f"{name} is {sentinel:.0f} in {counted(int(np.sum(numbers == sentinel)), 'row')},"
                " far from its other values."
                f" If that means 'missing', pass --missing {sentinel:.0f}."
            )

    def add_categories(self, name: str, history: np.ndarray, known: list[str] | None = None) -> None:
        """Categories are those `known`, or else the ones in the rows of `history`."""
        codes, labels = _labels(self.frame[name])
        plain = labels.str.replace(_WHOLE_AS_FLOAT, r"\1", regex=True)
        labels = plain.where(~(labels.isin(self.missing_text) | plain.isin(self.missing_text)), "")
        if known is None:
            counts = pd.Series(np.bincount(codes[history], minlength=len(labels))).groupby(labels.to_numpy()).sum()
            counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
            known = sorted(counts.index[: limits.CATEGORIES])
            if len(counts) > limits.CATEGORIES:
                self._notes.append(
                    f"{name} has {len(counts):,} categories; the {limits.CATEGORIES:,} commonest are told apart."
                )
            self._notes += lookalike_notes(name, known)
        places = pd.Index(known, dtype=labels.dtype).get_indexer(labels) + 1.0
        places[(labels == "") & (places == 0)] = np.nan
        if (places == 0).any() and len(known) < limits.CATEGORIES:
            self._notes.append(f"{name} has categories that training did not see: {listing(labels[places == 0], 5)}.")
        self.arrays[name], self.categories[name] = places[codes], known

    def add_covariates(self, names: tuple[str, ...], history: np.ndarray, categorical: tuple[str, ...]) -> Columns:
        """Read each column as numbers if it holds numbers, or else as categories."""
        for name in names:
            try:
                if name not in categorical and not isinstance(self.frame[name].dtype, pd.CategoricalDtype):
                    self.add_numbers(name)
                    continue
            except NotNumbers as error:
                if not error.mostly_words:
                    raise InputError(f"{error}\nIf the column holds categories, pass --categorical {name!r}.") from None
            self.add_categories(name, history)
        return Columns(*(tuple(name for name in names if (name in self.categories) == kind) for kind in (False, True)))

    def add_known(self, columns: Columns, categories: dict[str, list[str]]) -> None:
        """Read those of the columns that the table has, each as the kind it was in training."""
        for name in self.frame.columns.intersection(list(columns.names)):
            if name in columns.numbers:
                self.add_numbers(name)
            else:
                self.add_categories(name, np.empty(0, np.int64), categories[name])

    def observed(self, names: tuple[str, ...]) -> np.ndarray:
        """Which rows have a value in any of these columns."""
        return np.logical_or.reduce([~np.isnan(self.arrays[name]) for name in names])

    def notes(self) -> list[str]:
        return [f"Read {listing(names)} with {how}." for how, names in self._readings.items()] + self._notes


def read_series(frame: pd.DataFrame, columns: tuple[str, ...]) -> tuple[np.ndarray, pd.Index]:
    """Each row's series, and their names in order. Several columns make names such as "north/milk"."""
    codes = np.zeros(len(frame), np.int64)
    names: pd.Index = pd.Index([""])
    for position, column in enumerate(columns):
        more_codes, more = _labels(frame[column])
        if (more == "").any():
            row = frame.index[(more == "")[more_codes].argmax()]
            raise InputError(f"Row {row:,} has no value in the series column {column!r}.")
        if position == 0:
            codes, names = more_codes, more
        else:
            codes, pairs = pd.factorize(codes.astype(np.int64) * len(more) + more_codes)
            names = names[pairs // len(more)].str.replace("/", "∕") if position == 1 else names[pairs // len(more)]
            names = names + "/" + more[pairs % len(more)].str.replace("/", "∕")
    if len(columns) == 1 and pd.api.types.infer_dtype(frame[columns[0]].iloc[:1000].tolist()) == "integer":
        names = pd.Index(
            [int(name) if name.lstrip("-").isdecimal() else name for name in names]
        )  # so that forecasts join back onto the user's frame
    places, names = pd.factorize(names, sort=True)
    return places[codes], pd.Index(names.tolist())


def lookalike_notes(column: str, labels: Iterable[object]) -> list[str]:
    """Labels that differ only in case or a final stop may be slips of typing, or may be different codes."""
    seen: dict[str, str] = {}
    for label in map(str, labels):
        twin = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if twin != label:
            return [f"{column} has labels that look alike, such as {twin!r} and {label!r}; they are kept apart."]
    return []


def _labels(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    codes, values = distinct(column)
    return codes, pd.Index([tidy(value) for value in as_text(values).tolist()], dtype=object)


def _likely_sentinel(numbers: np.ndarray) -> float | None:
    """A round, repeated extreme that stands apart from all other values, as -200 or 9999 does."""
    sample = numbers[:: len(numbers) // 200_000 + 1]
    values, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    if len(values) < 10:
        return None
    for end, rest in ((0, values[1:]), (-1, values[:-1])):
        value = values[end]
        apart = abs(value - rest[end]) > (rest[-1] - rest[0]) / 2 or value < 0 <= rest[0]
        nines = set(f"{abs(value):.0f}") == {"9"} and abs(value) > 10
        if (
            apart
            and value != 0
            and value % 1 == 0
            and (nines or (counts[end] >= 3 and (value % 100 == 0 or value == -1)))
        ):
            return float(value)
    return None
