"""Options of the tasks that embed tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recurra import limits
from recurra.options import option


@dataclass(kw_only=True, eq=False, repr=False)
class EmbeddingOptions:
    """Embeddings"""

    embedding_size: int | None = option(None, "Width of a token's vector.", at_least=1, at_most=limits.WIDTH)
    vectors: Path | Any = option(None, "Pretrained vectors: GloVe text, fastText .vec or word2vec binary.")
    freeze_vectors: bool = option(False, "Keep the pretrained vectors as they are.")
    word_dropout: float | None = option(None, "Share of tokens read as UNK in training.", at_least=0, below=1)
    track_pairs: Sequence[str | Sequence[str]] = option((), "Two words, as 'good bad', whose cosine is recorded.")
