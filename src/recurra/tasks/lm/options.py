"""Options of the language model and of generation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from recurra import limits
from recurra.data.text.options import VocabularyOptions
from recurra.options import option
from recurra.tasks.options import TaskOptions


@dataclass(kw_only=True, eq=False, repr=False)
class LanguageModelOptions(VocabularyOptions, TaskOptions):
    """Language model"""

    unit: str = option("word", "What a token is.", choices=("word", "char", "bpe"))
    tokenized: bool | None = option(None, "Whether white space alone separates the words. Found if not given.")
    lowercase: bool = option(False, "Ignore the case of letters.")
    cell: str | Callable[..., Any] = option("lstm", "The recurrent cell.", choices=("rnn", "gru", "lstm"))
    embedding_size: int | None = option(None, "Width of a token's vector.", at_least=1, at_most=limits.WIDTH)
    truncation: int | None = option(None, "Steps that a gradient flows back.", at_least=1, at_most=limits.TRUNCATION)
    recurrent_dropout: float | None = option(None, "Share of the state dropped in training.", at_least=0, below=1)
    weight_dropout: float | None = option(None, "Share of recurrent weights dropped in training.", at_least=0, below=1)
    softmax_size: int | None = option(None, "Tokens that a training step scores of a larger vocabulary.", at_least=2)


@dataclass(kw_only=True)
class Sampling:
    """Sampling"""

    max_tokens: int = option(200, "Tokens to generate.", at_least=0, at_most=limits.GENERATED_TOKENS)
    temperature: float = option(1.0, "Lower is more predictable; 0 always takes the likeliest token.", at_least=0)
    top_k: int | None = option(None, "Draw from only this many of the likeliest tokens.", at_least=1)
    top_p: float | None = option(None, "Draw from the fewest tokens whose probabilities add up to this.", above=0)
    seed: int | None = option(None, "The same seed gives the same text.", at_least=0)
