"""Files to bytes, and bytes to text."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from recurra.errors import InputError
from recurra.files import PathLike, check_readable, enclosing_zip

# Left unrestricted, the detector takes Western files for Central European or Chinese ones.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]


def _open_zipped(path: Path) -> IO[bytes]:
    """The member that the path names inside a zip file, or the zip file's only one."""
    outer = enclosing_zip(path) or path
    with zipfile.ZipFile(outer) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        chosen = [name for name in members if path in (outer, outer / name)]
        if len(chosen) != 1:
            raise InputError(
                f"Name one file in {outer}, as {outer / 'NAME'}. It holds {', '.join(members[:8]) or 'none'}."
            )
        return archive.open(chosen[0])


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zipped,
}


@contextmanager
def open_binary(path: PathLike) -> Iterator[IO[bytes]]:
    """A stream of the file's bytes, decompressed if its name says that it is compressed."""
    path = check_readable(path)
    decompressor = _open_zipped if enclosing_zip(path) else DECOMPRESSORS.get(path.suffix.lower())
    try:
        with decompressor(path) if decompressor else path.open("rb") as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {error}.") from error


def read_text(path: PathLike, encoding: str | None = None, notes: list[str] | None = None) -> str:
    with open_binary(path) as stream:
        return decode(stream.read(), encoding, notes, name=str(path))


def decode(data: bytes, encoding: str | None = None, notes: list[str] | None = None, name: str = "The input") -> str:
    """Text without its byte-order mark. A detected encoding other than UTF-8 is named in `notes`."""
    if encoding is None:
        matches = charset_normalizer.from_bytes(data, threshold=10, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
        # The ranking favours tidy prose, but a table or a chat that is valid UTF-8 is not so by chance.
        match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
        if match is None:
            raise InputError(f"{name} is not text in UTF-8, UTF-16, cp1252 or GB18030. Name its --encoding.")
        encoding = match.encoding
        if encoding != "utf_8" and notes is not None:
            notes.append(f"{name} was read as {encoding.replace('_', '-')}; --encoding overrides that.")
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"There is no text encoding {encoding!r}.") from None
    except UnicodeError as error:
        raise InputError(f"{name} is not {encoding} text ({error}). Name its --encoding.") from None
