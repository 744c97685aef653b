"""Checks on a command's files, made before any work is done."""

import os
from pathlib import Path
from typing import Any

from recurra.errors import InputError
from recurra.files import check_readable, check_writable
from recurra.options import as_tuple

_INPUT_FLAGS = ("future_table", "references", "stop_words", "vectors")


def files_in(given: dict[str, Any]) -> list[Path]:
    """The files that flags such as --vectors name for reading."""
    named = [str(value) for name in _INPUT_FLAGS for value in as_tuple(given.get(name))]
    return [path for name in named if os.path.isfile(path := Path(name).expanduser())]  # noqa: PTH113


def check_paths(inputs: list[Path | None], outputs: list[Path | None]) -> None:
    taken = {
        (path if path.is_dir() else check_readable(path)).resolve() for path in inputs if path and str(path) != "-"
    }
    for path in (check_writable(path) for path in outputs if path and str(path) != "-"):
        if path.resolve() in taken and (path.is_file() or not path.exists()):
            raise InputError(f"Writing {path} would overwrite another file of this command. Name a different one.")
        taken.add(path.resolve())
