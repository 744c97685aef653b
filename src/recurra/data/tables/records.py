"""JSON Lines, or one JSON array of objects."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from recurra.data.tables.cells import refuse_large_table
from recurra.errors import InputError

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F]\w\w))")


def read_records(text: str, path: Path) -> pd.DataFrame:
    if _SURROGATE.search(text):  # half of an emoji, as a cut-off post has, is no character
        text = _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)
    records: list[dict[str, Any]] = []
    is_array, parse = text[:100].lstrip().startswith("["), json.JSONDecoder(strict=False).decode
    for number, line in enumerate([text] if is_array else text.split("\n"), 1):
        try:
            parsed = parse(line) if line and not line.isspace() else None
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"Line {getattr(error, 'lineno', 1) + number - 1:,} of {path} is not valid JSON."
            ) from None
        found = [] if parsed is None else parsed if is_array else [parsed]
        if not all(isinstance(record, dict) for record in found):
            raise InputError(f"Line {number:,} of {path} is not a JSON object with a name for each value.")
        records += found
    refuse_large_table(len(records), len(set().union(*records)), sum(map(len, records)), path)
    return pd.DataFrame(records, dtype=object)
