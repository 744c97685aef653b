"""What a fitted sequence-to-sequence model does, whether torch or exported graphs run its network."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from recurra import limits
from recurra.data.text.ragged import scoring_batches
from recurra.errors import InputError
from recurra.options import check_options
from recurra.tasks.predictor import Predictor
from recurra.tasks.seq2seq.encoding import PairEncoder, Pairs
from recurra.tasks.seq2seq.metrics import output_scores
from recurra.tasks.seq2seq.options import SearchOptions
from recurra.tasks.seq2seq.search import Engine, beam_search
from recurra.tasks.words.inputs import as_texts

_SEARCH_TOKENS, _SEARCH_ROWS = 24_000, 2_000  # of a batch, counting every beam

Texts = tuple[list[str], list[str]]


class Output(NamedTuple):
    text: str
    score: float  # the natural-log probability, over the number of tokens to the power of length_penalty


@dataclass(frozen=True)
class Lengths:
    """What training saw, in tokens. It bounds the output of a search that finds no end."""

    longest_source: int
    longest_target: int
    ratio: float
    slack: float

    @classmethod
    def of(cls, pairs: Pairs) -> "Lengths":
        sources, targets = pairs.sources.lengths, pairs.targets.lengths
        ratio = float(1.5 * targets.sum() / sources.sum())
        return cls(int(sources.max()), int(targets.max()), ratio, float(max((targets - ratio * sources).max(), 0) + 5))

    def limits(self, source_lengths: np.ndarray) -> np.ndarray:
        return (self.ratio * source_lengths + self.slack).clip(max=2 * self.longest_target + 5).astype(np.int64)


class Translating(Predictor):
    _encoder: PairEncoder
    _lengths: Lengths
    _network: Engine

    def predict(self, sources: Any, **search: Any) -> list[str]:
        """The best output for each source; "" for a blank one. `search` is `beam_size` and `length_penalty`."""
        return [outputs[0].text for outputs in self.n_best(sources, 1, **search)]

    def n_best(self, sources: Any, n: int = 5, **search: Any) -> list[list[Output]]:
        """Up to `n` different outputs for each source, best first. The beam is at least `n` wide."""
        self._require_fitted()
        check_options(options := SearchOptions(**search))
        if not isinstance(n, Integral) or not 1 <= n <= limits.BEAM_SIZE:
            raise InputError(f"The number of outputs must be a whole number from 1 to {limits.BEAM_SIZE}, not {n!r}.")
        options.beam_size = max(options.beam_size, n)
        texts = [text.strip() for text in as_texts(sources)]
        distinct = [text for text in dict.fromkeys(texts) if text]
        found = self._search(distinct, n, options) | {"": [Output("", 0.0)]}
        return [list(found[text]) for text in texts]

    def evaluate(self, sources: Any, targets: Any, **search: Any) -> dict[str, Any]:
        """BLEU and chrF from 0 to 100, and the share of outputs that match exactly."""
        sources, targets = aligned(sources, targets)
        if not sources:
            raise InputError("There are no pairs to score.")
        return output_scores(self.predict(sources, **search), targets)

    def score(self, sources: Any, targets: Any) -> float:
        """chrF, which suits long and short outputs alike."""
        return self.evaluate(sources, targets)["chrf"]

    def count_long(self, sources: Any) -> int:
        """How many sources are longer than any in training. Their outputs may leave parts out."""
        self._require_fitted()
        return int(np.sum(self._encoder.sources(as_texts(sources)).lengths > self._lengths.longest_source))

    def _search(self, texts: list[str], n: int, options: SearchOptions) -> dict[str, list[Output]]:
        sources, found = self._encoder.sources(texts), {}
        if (longest := sources.lengths.max(initial=0) - 1) > limits.SOURCE_TOKENS:
            raise InputError(
                f"The source {texts[sources.lengths.argmax()]!r:.40}... has {longest:,} tokens; the limit is"
                f" {limits.SOURCE_TOKENS:,}. Split it into sentences."
            )
        sizes = sources.lengths.clip(min=_SEARCH_TOKENS // _SEARCH_ROWS) * max(options.beam_size, 3)
        for rows in scoring_batches(sizes, _SEARCH_TOKENS):
            batch = sources.take(rows)
            for row, outputs in beam_search(self._network, batch, self._lengths.limits(batch.lengths), options):
                found[texts[rows[row]]] = self._spelled(outputs, n)
        return found

    def _spelled(self, outputs: list[tuple[list[int], float]], n: int) -> list[Output]:
        """Different subwords can spell the same text; the best of them stands for it."""
        scores: dict[str, float] = {}
        for tokens, score in outputs:
            if len(scores) < n:
                scores.setdefault(self._encoder.target.decode(tokens), score)
        return [Output(*item) for item in scores.items()]


def aligned(sources: Any, targets: Any) -> Texts:
    sources, targets = ([text.strip() for text in as_texts(side)] for side in (sources, targets))
    if len(sources) != len(targets):
        raise InputError(f"There are {len(sources):,} sources but {len(targets):,} targets.")
    return sources, targets
