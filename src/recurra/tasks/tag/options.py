"""The tagger's options."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from recurra import limits
from recurra.data.text.options import VocabularyOptions
from recurra.options import option
from recurra.tasks.options import TaskOptions
from recurra.tasks.words.options import EmbeddingOptions


@dataclass(kw_only=True, eq=False, repr=False)
class TaggerOptions(VocabularyOptions, EmbeddingOptions, TaskOptions):
    """Tagger"""

    cell: str | Callable[..., Any] = option("lstm", "The recurrent cell.", choices=("rnn", "gru", "lstm"))
    char_size: int = option(
        64, "Width of the layer that reads a word's characters; 0 for none.", at_least=0, at_most=limits.WIDTH
    )
