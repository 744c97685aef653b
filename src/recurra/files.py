"""Checks on paths, and writes that never leave half a file."""

import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from recurra.errors import InputError, suggest

PathLike = str | os.PathLike[str]


def check_readable(path: PathLike) -> Path:
    """The path, if it is a file or names a member of a zip file, as in `vectors.zip/50d.txt`."""
    path = Path(path).expanduser()
    if enclosing_zip(path):
        return path
    if not os.path.exists(path):  # noqa: PTH110  Path.exists raises on a name that is too long
        neighbours = path.parent.glob("*") if os.access(path.parent, os.R_OK) else ()
        raise InputError(f"There is no file {path}.{suggest(path.name, (file.name for file in neighbours))}")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file.")
    if not os.access(path, os.R_OK):
        raise InputError(f"There is no permission to read {path}.")
    return path


def enclosing_zip(path: Path) -> Path | None:
    return next((parent for parent in path.parents if parent.suffix.lower() == ".zip" and parent.is_file()), None)


def check_writable(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The file to write must be given as a path, not as a {type(path).__name__}.")
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder; name a file.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not _is_stream(path) and not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {path}: there is no permission to write in its folder.")
    return path


def check_replaceable(path: PathLike, suffix: str, is_own_kind: Callable[[Path], bool]) -> None:
    """`check_writable`, for a page or an export: with its arguments mixed up, it must not replace data or a model."""
    path = check_writable(path)
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in ("", suffix) and not is_own_kind(path):
        raise InputError(
            f"{path} exists and is another kind of file. Name a different one, such as {path.stem}{suffix}."
        )


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only once it is whole and on disk."""
    path = check_writable(path)
    if _is_stream(path):
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()  # write through a symbolic link, not over it
    draft = path.with_name(f"{_draft_prefix(path)}{uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):  # the user knows no draft
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(path: PathLike) -> None:
    """Delete what killed writes of `path` have left beside it. No other process may be writing it."""
    path = Path(path).expanduser().resolve()
    for draft in path.parent.glob(f"{_draft_prefix(path)}*.part"):
        with suppress(OSError):
            draft.unlink()


def _draft_prefix(path: Path) -> str:
    """The name itself may leave no room for more."""
    return f".{zlib.crc32(os.fsencode(path.name)):08x}-"


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/stdout, which must not be replaced."""
    return path.exists() and not path.is_file()
