"""Streams GloVe text, fastText `.vec` and word2vec binary files, and parses only the rows that are wanted."""

import codecs
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice
from typing import IO

import numpy as np

from recurra import limits
from recurra.data.decoding import open_binary
from recurra.errors import InputError
from recurra.files import PathLike

_BLOCK_BYTES = limits.VECTOR_LINE_BYTES
_PARSED_AT_ONCE = 4096
_HEADER = re.compile(rb"\s*(\d+)[ \t]+(\d+)[ \t\r]*\n")
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")

Rows = Iterator[tuple[str, bytes]]


def read_vectors(path: PathLike, words: Collection[str] | None = None) -> tuple[list[str], np.ndarray]:
    with open_binary(path) as stream:
        try:
            return _read(stream, None if words is None else {word.lower() for word in words})
        except ValueError as error:
            raise InputError(f"Cannot read {path} as GloVe, fastText .vec or word2vec vectors: {error}") from None


def _read(stream: IO[bytes], wanted: set[str] | None) -> tuple[list[str], np.ndarray]:
    start = stream.read(_BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
    if start.startswith(_FASTTEXT_MODEL):
        raise ValueError("it is a fastText model. Use the .vec file that comes with it.")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError("it is UTF-16. Save it as UTF-8.")
    if b"\n" not in start and start.count(b"\r") > 1:
        raise ValueError("its lines end in CR alone. Save it with LF line ends.")
    header = _HEADER.match(start)
    start = start[header.end() :] if header else start
    first_lines = [line for line in start.split(b"\n", 20)[:20] if line.strip()]
    widths = [_trailing_numbers(line) for line in first_lines]
    # A token such as "route 66" makes its line look wider, and a cut-off line narrower, so the lines vote.
    width = int(header[2]) if header else max(sorted(widths), key=widths.count, default=0)
    if not width:
        raise ValueError("its lines are not a word followed by numbers.")
    if width > limits.WIDTH:
        raise ValueError(f"its vectors have {width:,} numbers each; the limit is {limits.WIDTH:,}.")
    blocks = chain([start], iter(lambda: stream.read(_BLOCK_BYTES), b""))
    if header and widths and widths[0] < min(width, 2):
        return _collect(_binary_rows(blocks, int(header[1]), width, wanted), _parse_binary, width)
    return _collect(_text_rows(blocks, width, wanted), _parse_text, width)


def _trailing_numbers(line: bytes) -> int:
    fields = line.split()[1:]
    for count, field in enumerate(reversed(fields)):
        try:
            float(field)
        except ValueError:
            return count
    return len(fields)


def _text_rows(blocks: Iterable[bytes], width: int, wanted: set[str] | None) -> Rows:
    beginnings = None if wanted is None else {word.partition(" ")[0] for word in wanted}
    for line in _lines(blocks):
        first = line[:256].split(None, 1)
        if not first or (beginnings is not None and first[0].decode(errors="replace").lower() not in beginnings):
            continue
        token, *numbers = line.rsplit(None, width)
        word = token.decode(errors="replace")
        if len(numbers) == width and (wanted is None or word.lower() in wanted):
            yield word, line[len(token) :]
        elif len(numbers) < width and not line[:1].isspace():  # which would be the vector of a space
            raise ValueError(f"the line of {word!r:.40} has {len(numbers)} numbers, not {width}.")


def _lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in chain(blocks, [b"\n"]):
        lines = io.BytesIO(rest + block).readlines()  # several times faster than bytes.split on long lines
        rest = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        if len(rest) > _BLOCK_BYTES:
            raise ValueError(f"it has a line longer than the limit of {_BLOCK_BYTES:,} bytes.")
        yield from lines


def _binary_rows(blocks: Iterable[bytes], count: int, width: int, wanted: set[str] | None) -> Rows:
    data, at, seen = b"", 0, 0
    for block in blocks:
        data, at = data[at:] + block, 0
        while 0 <= (gap := data.find(b" ", at)) < len(data) - 4 * width:
            word = data[at:gap].lstrip(b"\n").decode(errors="replace")
            at, seen = gap + 1 + 4 * width, seen + 1
            if wanted is None or word.lower() in wanted:
                yield word, data[gap + 1 : at]
        if len(data) - at > _BLOCK_BYTES:
            break
    if seen != count:
        raise ValueError(f"its header promises {count:,} words, but it holds {seen:,}.")


def _parse_text(rows: Iterable[bytes]) -> np.ndarray:
    return np.loadtxt([row.strip() for row in rows], np.float32, comments=None)


def _parse_binary(rows: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(rows), "<f4")


def _collect(rows: Rows, parse: Callable[[Iterable[bytes]], np.ndarray], width: int) -> tuple[list[str], np.ndarray]:
    words, parts = list[str](), [np.empty((0, width), np.float32)]
    while group := list(islice(rows, _PARSED_AT_ONCE)):
        words += [word for word, _ in group]
        parts.append(parse(numbers for _, numbers in group).reshape(len(group), width))
    return words, np.concatenate(parts)
