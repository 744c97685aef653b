"""CoNLL-U and CoNLL column files: a word on each line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, pairwise

from recurra.errors import InputError

CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_NO_WORD_ID = re.compile(r"\d+[-.]\d+")  # a multiword range, 1-2, or an empty node, 1.1
_TAG = re.compile(r"[A-Z][A-Z$_]*|[BIESLUM]-\S+")  # of a tag set that the model does not know
_FEWEST_ROWS_FOR_OTHER_TAGS = 4
_COMMON_LINES = 1 << 14
_METADATA = re.compile(r"# ?[\w. -]+ = ")


@dataclass(frozen=True)
class Conll:
    """All lines that hold no word are written back as they were."""

    name: str
    # Flat tuples, which the garbage collector learns to pass over.
    lines: tuple[str, ...]
    places: tuple[int, ...]  # of each word in `lines`
    cells: tuple[str, ...]  # `width` for each word
    edges: list[int]  # where each sentence starts among the words, and where the last ends
    width: int
    is_conllu: bool
    separator: str

    @classmethod
    def parse(cls, lines: list[str], name: str) -> "Conll":
        sample = [line for line in lines[:1000] if line.strip() and line.lstrip()[0] != "#"]
        separator = "\t" if 2 * sum("\t" in line.strip() for line in sample) > len(sample) else " "
        shapes = Counter((len(row), row[0].isdigit()) for row in (_fields(line, separator) for line in sample))
        width, numbered = max(shapes, key=shapes.__getitem__, default=(0, False))
        is_conllu = numbered and width == len(CONLLU_COLUMNS)
        places, cells, edges = list[int](), list[str](), [0]
        fields_of = lru_cache(_COMMON_LINES)(partial(_fields, separator=separator))  # they share their strings too
        for index, line in enumerate(lines):
            fields = fields_of(line)
            first = fields[0]
            if not line or line.isspace() or first == "-DOCSTART-":
                edges.append(len(places))
            elif first[0] == "#" and _is_comment(line, len(fields) != width, numbered, edges[-1] == len(places)):
                continue
            elif len(fields) != width or (is_conllu and not (first.isdecimal() or _NO_WORD_ID.fullmatch(first))):
                raise InputError(
                    f"Line {index + 1:,} of {name} is not {width} columns like the others: {line!r:.80}."
                    f"\nColumns are separated by {'tabs' if separator != ' ' else 'spaces'} in this file."
                )
            elif not is_conllu or first.isdecimal():
                if is_conllu and first == "1":
                    edges.append(len(places))
                places.append(index)
                cells += fields
        edges = list(dict.fromkeys([*edges, len(places)]))
        return cls(name, tuple(lines), tuple(places), tuple(cells), edges, width if places else 0, is_conllu, separator)

    def words(self, column: str | None = None) -> list[list[str]]:
        return self._column(self._word_position(column))

    def tags(self, column: str | None = None, word_column: str | None = None) -> list[list[str]]:
        """By default UPOS in CoNLL-U, and otherwise the last column."""
        if not self.places:
            raise InputError(f"{self.name} has no words.")
        position = self._tag_position(column)
        if position == self._word_position(word_column):
            raise InputError(
                f"{self.name} has no column of tags. Put a word and its tag on each line, then a blank one."
            )
        tags = self._column(position)
        if self.is_conllu and all(tag == "_" for row in tags for tag in row):
            raise InputError(f"The {CONLLU_COLUMNS[position]} column of {self.name} is empty. Name another --label.")
        return tags

    def remembered(self, column: str | None) -> str | None:
        """A column as a model keeps it: CoNLL-U's by name and others by number, so neither is taken for the other."""
        return column and (CONLLU_COLUMNS[self._position(column)] if self.is_conllu else column)

    def recalled(self, column: str | None) -> str | None:
        """A `remembered` column, if it is of this kind of file."""
        return column if column and column.isdecimal() != self.is_conllu else None

    def with_tags(
        self, tags: Sequence[Sequence[str]], column: str | None = None, word_column: str | None = None
    ) -> str:
        """The file with these tags in their CoNLL-U column or, in other files, as a new last column."""
        lines, position = list(self.lines), self._tag_position(column) if self.is_conllu else self.width
        if self.is_conllu and position == self._word_position(word_column):
            raise InputError(f"The tags would replace the words of {self.name}. Name another column with --label.")
        separator = "\t" if self.width == 1 or self.is_conllu else self.separator
        for word, (index, tag) in enumerate(zip(self.places, chain.from_iterable(tags), strict=True)):
            fields = self.cells[word * self.width : (word + 1) * self.width]
            lines[index] = separator.join((*fields[:position], tag, *fields[position + 1 :]))
        return "\n".join([*lines, ""])

    def _column(self, position: int) -> list[list[str]]:
        column = self.cells[position :: self.width or 1]
        return [list(column[start:stop]) for start, stop in pairwise(self.edges)]

    def _word_position(self, column: str | None) -> int:
        if column:
            return self._position(column)
        if self.is_conllu or self.width <= 2:
            return int(self.is_conllu)
        counts = (at - start + 1 for start, stop in pairwise(self.edges) for at in range(start, stop))
        return int(all(self.cells[word * self.width] == str(count) for word, count in enumerate(counts)))

    def _tag_position(self, column: str | None) -> int:
        return self._position(column) if column else CONLLU_COLUMNS.index("upos") if self.is_conllu else self.width - 1

    def _position(self, column: str) -> int:
        if self.is_conllu and column.lower() in CONLLU_COLUMNS:
            return CONLLU_COLUMNS.index(column.lower())
        if column.isdecimal() and 1 <= int(column) <= self.width:
            return int(column) - 1
        names = f", or one of {' '.join(CONLLU_COLUMNS)}" if self.is_conllu else ""
        raise InputError(f"{self.name} has no column {column!r}. Give a number from 1 to {self.width}{names}.")


def is_columns(lines: list[str], tags: Collection[str]) -> bool:
    """Whether lines to be tagged hold a word each, rather than a sentence each."""
    sample = [line for line in lines[:1000] if line.strip() and not line.startswith(("#", "-DOCSTART-"))]
    rows = [_fields(line, "\t" if "\t" in line.strip() else " ") for line in sample]
    if not rows or len(set(map(len, rows))) > 1 + len(rows) // 20:
        return False
    if all(len(row) == 1 for row in rows):
        return len(rows) > 1
    others = len(rows) >= _FEWEST_ROWS_FOR_OTHER_TAGS
    tagged = sum(not set(row[1:]).isdisjoint(tags) or (others and bool(_TAG.fullmatch(row[-1]))) for row in rows)
    return all("\t" in line for line in sample) or 2 * tagged > len(rows)


def _fields(line: str, separator: str) -> list[str]:
    """A no-break space, or any space in a file of tabs, can be part of a word."""
    fields = line.split("\t") if separator == "\t" else line.replace("\t", " ").split(" ")
    if "" not in fields and (separator == " " or " " not in line):
        return fields
    return [stripped for field in fields if (stripped := field.strip(" "))] or [""]


def _is_comment(line: str, other_width: bool, numbered: bool, between_sentences: bool) -> bool:
    """Where lines start with a word, "#" and "#hashtag" are words, so a comment has to look unlike the other lines."""
    return numbered or (between_sentences and (other_width or bool(_METADATA.match(line))))
