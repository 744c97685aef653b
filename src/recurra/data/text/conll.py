"""CoNLL-U and CoNLL column files: a word on each line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from recurra.errors import InputError

CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")
_METADATA = re.compile(r"# ?[\w. -]+ = ")


@dataclass(frozen=True)
class Conll:
    """Each sentence is a list of (index in `lines`, fields). All other lines are written back as they were."""

    name: str
    lines: list[str]
    sentences: list[list[tuple[int, list[str]]]]
    is_conllu: bool
    separator: str

    @classmethod
    def parse(cls, lines: list[str], name: str) -> "Conll":
        sample = [line for line in lines[:1000] if line.strip() and line.lstrip()[0] != "#"]
        separator = "\t" if 2 * sum("\t" in line.strip() for line in sample) > len(sample) else " "
        shapes = Counter((len(row), row[0].isdigit()) for row in (_fields(line, separator) for line in sample))
        width, numbered = max(shapes, key=shapes.__getitem__, default=(0, False))
        is_conllu = numbered and width == len(CONLLU_COLUMNS)
        sentences: list[list[tuple[int, list[str]]]] = [[]]
        for index, line in enumerate(lines):
            fields = _fields(line, separator)
            if not line.strip() or fields[0] == "-DOCSTART-":
                sentences.append([])
            elif fields[0].startswith("#") and _is_comment(line, len(fields) != width, numbered, not sentences[-1]):
                continue
            elif len(fields) != width or (is_conllu and not _CONLLU_ID.fullmatch(fields[0])):
                raise InputError(
                    f"Line {index + 1:,} of {name} is not {width} columns like the others: {line!r:.80}."
                    f"\nColumns are separated by {'tabs' if separator != ' ' else 'spaces'} in this file."
                )
            elif not is_conllu or fields[0].isdigit():  # a multiword range, 1-2, or an empty node, 1.1, is no word
                if is_conllu and fields[0] == "1":
                    sentences.append([])
                sentences[-1].append((index, fields))
        return cls(name, lines, [sentence for sentence in sentences if sentence], is_conllu, separator)

    @property
    def width(self) -> int:
        return len(self.sentences[0][0][1]) if self.sentences else 0

    def words(self, column: str | None = None) -> list[list[str]]:
        return self._column(self._word_position(column))

    def tags(self, column: str | None = None, word_column: str | None = None) -> list[list[str]]:
        """By default UPOS in CoNLL-U, and otherwise the last column."""
        if not self.sentences:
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

    def with_tags(self, tags: Sequence[Sequence[str]], column: str | None = None) -> str:
        """The file with these tags in their CoNLL-U column or, in other files, as a new last column."""
        lines, position = list(self.lines), self._tag_position(column) if self.is_conllu else self.width
        for sentence, row in zip(self.sentences, tags, strict=True):
            for (index, fields), tag in zip(sentence, row, strict=True):
                separator = "\t" if self.width == 1 or self.is_conllu else self.separator
                lines[index] = separator.join([*fields[:position], tag, *fields[position + 1 :]])
        return "".join(f"{line}\n" for line in lines)

    def _column(self, position: int) -> list[list[str]]:
        return [[fields[position] for _, fields in sentence] for sentence in self.sentences]

    def _word_position(self, column: str | None) -> int:
        if column:
            return self._position(column)
        counts_words = all(fields[0] == str(at) for words in self.sentences for at, (_, fields) in enumerate(words, 1))
        return int(self.is_conllu or (counts_words and self.width > 2))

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
    tagged = sum(not set(row[1:]).isdisjoint(tags) for row in rows)
    return all("\t" in line for line in sample) or 2 * tagged > len(rows)


def _fields(line: str, separator: str) -> list[str]:
    """A no-break space, or any space in a file of tabs, can be part of a word."""
    fields = line.split("\t") if separator == "\t" else line.replace("\t", " ").split(" ")
    return [stripped for field in fields if (stripped := field.strip(" "))] or [""]


def _is_comment(line: str, other_width: bool, numbered: bool, between_sentences: bool) -> bool:
    """Where lines start with a word, "#" and "#hashtag" are words, so a comment has to look unlike the other lines."""
    return numbered or (between_sentences and (other_width or bool(_METADATA.match(line))))
