"""Options for reading files and tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from recurra.options import option

# A frame's columns may be numbered; they are matched as text.
ColumnNames = str | int | Sequence[str | int] | None


@dataclass(kw_only=True, eq=False, repr=False)
class FileOptions:
    """Reading a file"""

    encoding: str | None = option(None, "Text encoding. Found among UTF-8, UTF-16, cp1252 and GB18030 if not given.")
    separator: str | None = option(None, "Character between columns, or 'tab'. Found if not given.")
    decimal: str | None = option(None, "Decimal mark. Found if not given.", choices=(".", ","))
    sheet: str | None = option(None, "Name of the workbook's sheet to read.")


@dataclass(kw_only=True, eq=False, repr=False)
class SeriesOptions(FileOptions):
    """Columns and time"""

    target: ColumnNames = option(None, "Column to forecast. Repeat for several.")
    time: ColumnNames = option(None, "Time column (repeat if it is split), or 'row' for row order. Found if not given.")
    series: ColumnNames = option(None, "Column that tells the series of a long table apart.")
    past: ColumnNames = option((), "Covariate known only up to the present.")
    future: ColumnNames = option((), "Covariate known in advance, such as a price or a holiday.")
    static: ColumnNames = option((), "Covariate with one value for each series.")
    categorical: ColumnNames = option((), "Covariate whose numbers are codes for categories.")
    frequency: str | int | None = option(
        None, "Step of the time grid, such as 15min, h, D, B, W, MS, ME, QS or a whole number. Found if not given."
    )
    timezone: str | None = option(None, "Zone of the times, such as Europe/Berlin, for changes of the clock.")
    date_order: str | None = option(
        None, "Order of day, month and year where dates leave it open.", choices=("dmy", "mdy", "ymd")
    )
    duplicates: str = option(
        "error",
        "What to do when rows with the same time disagree.",
        choices=("error", "first", "last", "mean", "sum"),
    )
    missing: str | float | Sequence[str | float] | None = option((), "Value that stands for 'missing', such as -200.")
    gaps: str = option("mask", "What an absent row means: an unknown target, or zero.", choices=("mask", "zero"))
