"""Text of any size, as blocks of lines."""

import codecs
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from recurra.data.decoding import decode, open_binary
from recurra.data.text.documents import text_files
from recurra.data.text.lines import is_stdin, split_lines
from recurra.errors import InputError
from recurra.tasks.words.inputs import as_list, as_texts

BLOCK_SIZE = 1 << 20
WHOLE_FILE_BYTES = 1 << 25  # a file up to this size is read at once, and its encoding found


class Block(NamedTuple):
    lines: list[str]
    is_open: bool = False  # the last line goes on in the next block


def read_blocks(text: Any, encoding: str | None, notes: list[str]) -> Iterator[Block]:
    """`text` is a str, the Path of a file or folder, or a list of those. The end of each ends a line."""
    if isinstance(text, str) and _names_a_file(text):
        raise InputError(f"A str is read as text. To read the file, pass pathlib.Path({text!r}).")
    if isinstance(text, str):
        yield from _blocks([text])
        return
    text = as_texts(text) if getattr(text, "ndim", 1) == 2 else text  # a frame would iterate over its column names
    sources = [text] if isinstance(text, os.PathLike) else as_list(text, "The text must be a str or a Path")
    if all(isinstance(source, str) for source in sources):
        yield from _blocks(str(source).removesuffix("\n") + "\n" for source in sources)
        return
    for source in sources:
        if not isinstance(source, os.PathLike):
            raise InputError(f"A list of texts must hold only str or only Path, but this one holds {source!r:.40}.")
        path = Path(source).expanduser()
        for file in text_files(path, "**/*") if path.is_dir() else [path]:
            yield from _blocks(_file_pieces(file, encoding, notes))


def _names_a_file(text: str) -> bool:
    return len(text) < 1_000 and "\n" not in text and "." in text and os.path.isfile(text)  # noqa: PTH113


def _file_pieces(path: Path, encoding: str | None, notes: list[str]) -> Iterator[str]:
    name = "The input" if is_stdin(path) else str(path)
    with nullcontext(sys.stdin.buffer) if is_stdin(path) else open_binary(path) as file:
        head = file.read(WHOLE_FILE_BYTES)
        if len(head) < WHOLE_FILE_BYTES:
            yield decode(head, encoding, notes, name)
            return
        try:
            yield from codecs.iterdecode(chain([head], iter(partial(file.read, BLOCK_SIZE), b"")), encoding or "utf-8")
        except LookupError:
            raise InputError(f"There is no text encoding {encoding!r}.") from None
        except UnicodeError:
            raise InputError(f"{name} is not {encoding or 'UTF-8'} text. Name its --encoding.") from None


def _blocks(pieces: Iterable[str]) -> Iterator[Block]:
    """Blocks end with a line or, in a very long line, between words."""
    pending, size = list[str](), 0
    for piece in pieces:
        pending.append(piece)
        size += len(piece)
        if size <= BLOCK_SIZE:
            continue
        text, start = "".join(pending), 0
        while len(text) - start > BLOCK_SIZE:
            limit = start + BLOCK_SIZE
            ends = (text.rfind(mark, start, limit - (mark == "\r")) + 1 for mark in "\n\r ")
            end = next(filter(None, ends), limit - 1)
            yield Block(split_lines(text[start:end]), is_open=text[end - 1] not in "\r\n")
            start = end
        pending, size = [text[start:]], len(text) - start
    if lines := split_lines("".join(pending)):
        yield Block(lines)
