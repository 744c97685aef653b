"""Lines of text, from a file or from standard input."""

import sys
from pathlib import Path

from recurra.data.decoding import DECOMPRESSORS, decode, read_text


def read_lines(path: Path | None, encoding: str | None, notes: list[str]) -> list[str]:
    text = decode(sys.stdin.buffer.read(), encoding, notes) if is_stdin(path) else read_text(str(path), encoding, notes)
    return split_lines(text)


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this ends no line at a U+2028 or a stray CR, which occur inside real sentences."""
    ends_lines_with_cr = "\n" not in text and (text.endswith("\r") or text.count("\r") > 1)
    lines = text.removesuffix("\x1a").split("\r" if ends_lines_with_cr else "\n")  # Ctrl-Z ends some DOS files
    return [line.rstrip("\r").removeprefix("\ufeff") for line in (lines if lines[-1] else lines[:-1])]


def is_stdin(path: Path | None) -> bool:
    return path is None or str(path) == "-"


def format_suffix(path: Path | None) -> str:
    """The suffix under any compression: ".csv" for reviews.CSV.gz."""
    if path is None:
        return ""
    return (path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()
