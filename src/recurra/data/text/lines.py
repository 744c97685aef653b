"""Lines of text, from a file or from standard input."""

import sys
from pathlib import Path

from recurra import limits
from recurra.data.decoding import decode, read_bytes, read_whole


def read_lines(path: Path | None, encoding: str | None, notes: list[str]) -> list[str]:
    name = "The input" if is_stdin(path) else str(path)
    lines = split_lines(
        decode(read_whole(sys.stdin.buffer, name) if is_stdin(path) else read_bytes(name), encoding, notes, name)
    )
    limits.refuse_over(max(map(len, lines), default=0), limits.LINE_LENGTH, f"{name} has a line of {{}} characters")
    return lines


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this ends no line at a U+2028 or a stray CR, which occur inside real sentences."""
    ends_lines_with_cr = "\n" not in text and (text.endswith("\r") or text.count("\r") > 1)
    lines = text.removesuffix("\x1a").split("\r" if ends_lines_with_cr else "\n")  # Ctrl-Z ends some DOS files
    if not lines[-1]:
        lines.pop()
    if "\r" in text or "\ufeff" in text:
        return [line.rstrip("\r").removeprefix("\ufeff") for line in lines]
    return lines


def is_stdin(path: Path | None) -> bool:
    return path is None or str(path) == "-"
