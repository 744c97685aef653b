"""Options for turning text into tokens."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from recurra import limits
from recurra.data.options import FileOptions
from recurra.options import option


@dataclass(kw_only=True, eq=False, repr=False)
class VocabularyOptions:
    """Vocabulary"""

    vocab_size: int | None = option(
        None, "Most tokens kept, besides PAD, UNK, SOS and EOS.", at_least=1, at_most=limits.VOCABULARY
    )
    min_count: int | None = option(None, "A token seen less often in training is UNK.", at_least=1)
    lowercase: bool = option(True, "Ignore the case of letters.")


@dataclass(kw_only=True, eq=False, repr=False)
class TokenOptions(VocabularyOptions):
    """Tokens"""

    unit: str = option(
        "word",
        "What a token is. 'word' takes Chinese by character; 'space' splits on white space alone.",
        choices=("word", "char", "bpe", "jieba", "space"),
    )
    stop_words: Path | Collection[str] | None = option(None, "File of tokens to drop; in Python, also a list.")
    max_length: int | None = option(None, "Tokens read from the start of each text.", at_least=1)


@dataclass(kw_only=True, eq=False, repr=False)
class TextColumnOptions:
    """Columns of text"""

    text: Sequence[str] = option((), "Name or number of the column of texts or words. Found if not given.")
    label: Sequence[str] = option((), "Name or number of the column of labels or tags. Found if not given.")


@dataclass(kw_only=True, eq=False, repr=False)
class TextFileOptions(TextColumnOptions, FileOptions):
    """Tables of text"""

    label_separator: str | None = option(None, "Character between several labels in one cell.")
    header: bool | None = option(None, "Whether a table's first row names its columns. Found if not given.")


@dataclass(kw_only=True, eq=False, repr=False)
class PairFileOptions(FileOptions):
    """Tables of pairs"""

    text: Sequence[str] = option((), "Name or number of the column of sources. Found if not given.")
    label: Sequence[str] = option((), "Name or number of the column of targets. Found if not given.")
    header: bool | None = option(None, "Whether a table's first row names its columns. Found if not given.")
