"""All of a fitted classifier but its networks: the tokens, the n-gram tables, and the weight of each vote."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recurra.data.text.ngrams import NgramIndex
from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.ragged import Ragged
from recurra.data.text.splitting import Tokens
from recurra.tasks.classify.evidence import Evidence
from recurra.tasks.classify.linear import LinearModel

SCORING_FLOATS = 2_000_000  # in one batch's inputs and states, which should stay in the processor's cache


@dataclass(frozen=True)
class Encoded:
    """Texts as vocabulary ids and, where n-grams are counted, as n-gram numbers."""

    ids: Ragged
    ngrams: Ragged | None


@dataclass
class Tally:
    pipeline: TextPipeline
    index: NgramIndex | None = None
    evidence: Evidence | None = None
    linear: LinearModel | None = None
    factors: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def threads(self) -> int:
        raise NotImplementedError

    def logits(self, tokens: Tokens) -> np.ndarray:
        raise NotImplementedError

    def encode(self, tokens: Tokens) -> Encoded:
        ngrams = self.index.encode(tokens, self.threads) if self.index else None
        return Encoded(self.pipeline.vocabulary.encode(tokens), ngrams)

    def to_state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        state = {"pipeline": self.pipeline.to_state(), "factors": self.factors.tolist(), "ngrams": None}
        arrays: dict[str, Any] = {}
        if self.index and self.evidence and self.linear:
            state["ngrams"] = {
                "patterns": self.index.patterns,
                "min_texts": self.index.min_texts,
                "smoothing": self.evidence.smoothing,
            }
            arrays["ngrams.keys"] = self.index.table.keys.view(np.int64)
            arrays["ngrams.counts"] = self.evidence.counts
            arrays["ngrams.scales"], arrays["ngrams.weights"] = self.linear.scales, self.linear.weights
        return state, arrays

    def restore(self, state: dict[str, Any], arrays: Mapping[str, Any], outputs: int) -> None:
        """Take the factors and the n-gram tables from what `to_state` gave."""
        self.factors = np.array(state["factors"], float)
        if ngrams := state["ngrams"]:
            keys, counts, scales, weights = (
                np.asarray(arrays[f"ngrams.{name}"]) for name in ("keys", "counts", "scales", "weights")
            )
            self.index = NgramIndex(ngrams["patterns"], keys.view(np.uint64), ngrams["min_texts"])
            self.evidence = Evidence(counts, ngrams["min_texts"], ngrams["smoothing"])
            self.linear = LinearModel(scales, weights)
            # The compiled loops check no bounds.
            fits = len(self.index) == len(counts) == len(scales) == len(weights)
            if not fits or weights.shape[1] != outputs or min(sum(self.index.patterns, ())) < 0:
                raise ValueError("The n-gram tables do not fit together")
