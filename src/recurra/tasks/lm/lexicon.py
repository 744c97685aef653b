"""The language model's tokens: how text is cut into them, and how they are put back together."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recurra.data.text.options import TokenOptions
from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.vocabulary import SPECIALS, UNK
from recurra.tasks.lm.options import LanguageModelOptions

# The pipeline's ids less two: a language model has no use for PAD and SOS, and must give them no probability.
UNKNOWN, LINE_END, FIRST_WORD = range(3)
_SHIFT = len(SPECIALS) - FIRST_WORD

_ATTACHED_MARK = re.compile(r"[^\W\d][,;:!?\"”](?!\S)")
_UNSPACED_RUN = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{6}")
_FULL_STOP = re.compile(r"[^\W\d]\.[ \t]*$", re.M)


@dataclass(frozen=True)
class Lexicon:
    pipeline: TextPipeline

    @cached_property
    def tokens(self) -> list[str]:
        """In the order of their ids."""
        return [SPECIALS[UNK], "\n", *self.pipeline.vocabulary.words]

    def ids(self, tokens: Sequence[str]) -> np.ndarray:
        return np.maximum(self.pipeline.vocabulary.ids(tokens) - _SHIFT, UNKNOWN)

    def spell(self, ids: Iterable[int], line: Sequence[int]) -> Iterator[str]:
        """The text that each token adds, with a space where one is due. `line` is what its line holds already."""
        decode = self.pipeline.decode
        before = [UNK if earlier == UNKNOWN else earlier + _SHIFT for earlier in line[-2:]]
        for token in ids:
            if token == LINE_END or self.pipeline.unit == "char":
                before = []
                yield self.tokens[token]
            else:
                yield decode([*before, token + _SHIFT])[len(decode(before)) :]
                before = [*before[-1:], token + _SHIFT]


def choose_splitting(sample: Sequence[str], options: LanguageModelOptions) -> TextPipeline:
    """A pipeline with no vocabulary yet, from the first lines of a corpus."""
    unit = options.unit
    if unit == "word" and (is_tokenized(sample) if options.tokenized is None else options.tokenized):
        unit = "space"
    chosen = TokenOptions(unit=unit, lowercase=options.lowercase, vocab_size=options.vocab_size)
    return TextPipeline.for_splitting(sample, chosen)


def is_tokenized(lines: Sequence[str]) -> bool:
    """Raw text has commas stuck to its words, lines that end in "word.", or a script without spaces."""
    text = "\n".join(lines[:5_000])[:200_000]
    if " <unk> " in text:
        return True
    words, full_lines = len(text.split()), sum(map(bool, text.split("\n")))
    return (
        len(_ATTACHED_MARK.findall(text)) <= 0.003 * words
        and len(_UNSPACED_RUN.findall(text)) <= 0.02 * words
        and len(_FULL_STOP.findall(text)) <= 0.2 * full_lines
    )
