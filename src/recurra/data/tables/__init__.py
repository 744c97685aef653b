"""Tables as people save them, read into frames."""

from recurra.data.tables.cells import find_column
from recurra.data.tables.reader import read_table

__all__ = ["find_column", "read_table"]
