"""The classifier's options."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recurra import limits
from recurra.data.text.options import TokenOptions
from recurra.options import option
from recurra.tasks.options import TaskOptions
from recurra.tasks.words.options import EmbeddingOptions


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierOptions(TokenOptions, EmbeddingOptions, TaskOptions):
    """Classifier"""

    cell: str | Callable[..., Any] = option("lstm", "The recurrent cell.", choices=("rnn", "gru", "lstm"))
    max_length: int | None = option(5_000, "Tokens read from the start of each text.", at_least=1)
    pooling: str | Sequence[str] = option(
        ("max", "sum"),
        "How the states of a text become one vector. Repeat for several.",
        choices=("mean", "max", "last", "attention", "sum"),
    )
    ngrams: int | None = option(
        None, "Longest n-gram counted by class; 0 for a plain recurrent network.", at_least=0, at_most=limits.NGRAM
    )
    class_weight: str | Mapping[Any, float] | None = option(
        None, "'balanced' makes all classes count the same; in Python, also a dict."
    )
