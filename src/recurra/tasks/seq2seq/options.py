"""The options of training a sequence-to-sequence model, and of searching for its outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from recurra import limits
from recurra.options import option
from recurra.tasks.options import TaskOptions

UNITS = ("auto", "bpe", "char", "word", "space")


@dataclass(kw_only=True, eq=False, repr=False)
class Seq2SeqOptions(TaskOptions):
    """Sequence to sequence"""

    cell: str | Callable[..., Any] = option("lstm", "The recurrent cell.", choices=("rnn", "gru", "lstm"))
    attention: str = option(
        "dot", "With 'none', the encoder's last state is the only context.", choices=("dot", "none")
    )
    unit: str = option("auto", "What a token is. 'auto' takes subwords for prose, else characters.", choices=UNITS)
    target_unit: str | None = option(None, "The targets' unit, if it differs.", choices=UNITS)
    vocab_size: int | None = option(None, "Most tokens kept on each side.", at_least=1, at_most=limits.VOCABULARY)
    max_length: int = option(
        256, "Pairs with more tokens on a side are left out.", at_least=1, at_most=limits.PAIR_TOKENS
    )
    label_smoothing: float = option(0.1, "Share of each target spread over all tokens.", at_least=0, below=1)


@dataclass(kw_only=True, eq=False, repr=False)
class SearchOptions:
    """Search"""

    beam_size: int = option(
        5,
        "Outputs followed at once; 1 is greedy.",
        at_least=1,
        at_most=limits.BEAM_SIZE,
        commands=("predict", "evaluate"),
    )
    length_penalty: float = option(
        1.0,
        "An output's score is its log-probability over its length to this power.",
        at_least=0,
        below=5,
        commands=("predict", "evaluate"),
    )
