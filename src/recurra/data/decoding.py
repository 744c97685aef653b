"""Files to bytes, and bytes to text."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from recurra import limits
from recurra.errors import InputError
from recurra.files import PathLike, check_readable, enclosing_zip

# Left unrestricted, the detector takes Western files for Central European or Chinese ones.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLOCK_BYTES = 1 << 22
# zipfile raises RuntimeError for a password or a method that it lacks.
UNPACKING_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def format_suffix(path: Path | None) -> str:
    """The suffix under any compression: ".csv" for reviews.CSV.gz."""
    if path is None:
        return ""
    return (path.with_suffix("") if path.suffix.lower() in (*_DECOMPRESSORS, ".zip") else path).suffix.lower()


@contextmanager
def open_binary(path: PathLike) -> Iterator[IO[bytes]]:
    """A stream of the file's bytes, decompressed if its name says that it is compressed."""
    path = check_readable(path)
    try:
        with ExitStack() as stack:
            if enclosing_zip(path) or path.suffix.lower() == ".zip":
                yield stack.enter_context(_open_zipped(path))
            elif decompressor := _DECOMPRESSORS.get(path.suffix.lower()):
                packed = stack.enter_context(path.open("rb"))
                yield io.BufferedReader(_Unpacking(stack.enter_context(decompressor(packed)), packed, path))
            else:
                yield stack.enter_context(path.open("rb"))
    except UNPACKING_ERRORS as error:
        raise InputError(f"Cannot read {path}: {error!s:.200}.") from error


def open_zip(file: Any, name: object) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except ValueError as error:  # a garbled name or offset
        raise InputError(f"Cannot read {name}: it is damaged.") from error


def refuse_expansion(packed: int, unpacked: int, name: object) -> None:
    if unpacked > max(limits.FREE_EXPANSION_BYTES, limits.EXPANSION * packed):
        raise InputError(
            f"{name} unpacks to over {limits.EXPANSION} times its size, which is the limit. If it is sound, unpack it."
        )


def refuse_large_file(size: int, name: object) -> None:
    limits.refuse_over(size, limits.FILE_BYTES, f"{name} holds at least {{}} bytes", "Split it, or take a part.")


def read_bytes(path: PathLike) -> bytes:
    with open_binary(path) as stream:
        return read_whole(stream, path)


def read_whole(stream: IO[bytes], name: object) -> bytes:
    """A plain file is measured first, and any other stream as it comes."""
    if isinstance(getattr(stream, "raw", None), io.FileIO) and stream.seekable():
        refuse_large_file(size := os.fstat(stream.fileno()).st_size, name)
        if size:  # a device has none
            return stream.read()
    content = io.BytesIO()
    while content.write(stream.read(_BLOCK_BYTES)):
        refuse_large_file(content.tell(), name)
    return content.getvalue()


def read_text(path: PathLike, encoding: str | None = None, notes: list[str] | None = None) -> str:
    return decode(read_bytes(path), encoding, notes, name=str(path))


def read_utf8(path: PathLike, encoding: str | None, notes: list[str]) -> bytes:
    """`read_text`, for a parser of bytes. A file found to be UTF-8 is not converted there and back."""
    data = read_bytes(path)
    if encoding is None and (encoding := _detect(data, notes, str(path))) == "utf_8":
        return data.removeprefix(codecs.BOM_UTF8)
    return decode(data, encoding, name=str(path)).encode(errors="replace")


def decode(data: bytes, encoding: str | None = None, notes: list[str] | None = None, name: str = "The input") -> str:
    """Text without its byte-order mark. A detected encoding other than UTF-8 is named in `notes`."""
    if encoding is None:
        encoding = _detect(data, notes, name)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(f"{name} is not {encoding} text ({error}). Name its --encoding.") from None
    except (LookupError, ValueError):
        raise InputError(f"There is no text encoding {encoding!r}.") from None


def _detect(data: bytes, notes: list[str] | None, name: str) -> str:
    matches = charset_normalizer.from_bytes(data, threshold=10, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    # The ranking favours tidy prose, but a table or a chat that is valid UTF-8 is not so by chance.
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if match is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16, cp1252 or GB18030. Name its --encoding.")
    if match.encoding != "utf_8" and notes is not None:
        notes.append(f"{name} was read as {match.encoding.replace('_', '-')}; --encoding overrides that.")
    return match.encoding


def _open_zipped(path: Path) -> IO[bytes]:
    """The member that the path names inside a zip file, or the zip file's only one."""
    outer = enclosing_zip(path) or path
    with open_zip(outer, outer) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        chosen = [name for name in members if path in (outer, outer / name)]
        if len(chosen) != 1:
            raise InputError(
                f"Name one file in {outer}, as {outer / 'NAME'}. It holds {', '.join(members[:8]) or 'none'}."
            )
        member = archive.getinfo(chosen[0])
        refuse_expansion(min(member.compress_size, outer.stat().st_size), member.file_size, path)
        try:
            return archive.open(member)
        except ValueError as error:
            raise zipfile.BadZipFile("it is damaged") from error


class _Unpacking(io.RawIOBase):
    """These formats state no size, so it is counted on the way."""

    def __init__(self, unpacked: IO[bytes], packed: IO[bytes], path: Path) -> None:
        self._unpacked, self._packed, self._path = unpacked, packed, path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._unpacked.read(min(len(buffer), _BLOCK_BYTES))
        if self._packed.seekable():
            refuse_expansion(self._packed.tell(), self._unpacked.tell(), self._path)
        buffer[: len(content)] = content
        return len(content)
