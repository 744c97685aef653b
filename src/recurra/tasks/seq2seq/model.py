"""`Seq2Seq`."""

from dataclasses import asdict, dataclass
from itertools import compress
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from recurra import limits
from recurra.data.text.holdout import hold_out, number_copies
from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.ragged import scoring_batches
from recurra.data.text.vocabulary import SPECIALS
from recurra.errors import InputError
from recurra.options import check_options
from recurra.tasks.seq2seq.encoding import PairEncoder, Pairs
from recurra.tasks.seq2seq.metrics import output_scores
from recurra.tasks.seq2seq.network import Seq2SeqNetwork, Shape
from recurra.tasks.seq2seq.objective import teacher_forcing
from recurra.tasks.seq2seq.options import SearchOptions, Seq2SeqOptions
from recurra.tasks.seq2seq.recipe import choose_recipe
from recurra.tasks.seq2seq.search import beam_search
from recurra.tasks.words.inputs import as_pair, as_texts
from recurra.tasks.words.neighbours import TaskWithEmbeddings

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 500
_SCORED_TOKENS = 6_000  # of held-out targets, searched for after training
_SCORING_SECONDS = 2.0
_SEARCH_TOKENS, _SEARCH_ROWS = 24_000, 2_000  # of a batch, counting every beam
_UNIT_NAMES = {"bpe": "subwords", "char": "characters"}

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

    def limits(self, source_lengths: np.ndarray) -> Tensor:
        return torch.from_numpy((self.ratio * source_lengths + self.slack).clip(max=2 * self.longest_target + 5)).long()


class Seq2Seq(Seq2SeqOptions, TaskWithEmbeddings):
    """Turns one string into another: a translation, a spelling, a normalised date.

    After `fit`: `history_`, `notes_`, and `held_out_`, which is `evaluate` on a sample of the held-out pairs.
    `columns_` is where the command line found the training data, and will look first in later files.
    """

    held_out_: dict[str, Any] | None
    columns_: dict[str, Any]

    def fit(self, sources: Any, targets: Any, valid: tuple[Any, Any] | None = None) -> Self:
        """`sources` and `targets` are lists of strings, and `valid` is a pair of those."""
        with self._fitting():
            self.columns_ = {}
            training, held = self._split(self._filled(_aligned(sources, targets), "training"), valid)
            self._encoder = PairEncoder.fit(*training, self)
            pairs = self._encoder.pairs(*training).within(self.max_length)
            self._note_long_pairs(len(training[0]), len(pairs))
            self._lengths = Lengths.of(pairs)
            self._learn(pairs, self._encoder.pairs(*held).within(self.max_length))
            self.held_out_ = self._score_sample(held)
        return self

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
        sources, targets = _aligned(sources, targets)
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

    def _filled(self, texts: Texts, role: str) -> Texts:
        kept = _kept(texts, [bool(source and target) for source, target in zip(*texts, strict=True)])
        if not kept[0]:
            raise InputError(f"There are no {role} pairs with both a source and a target.")
        if blank := len(texts[0]) - len(kept[0]):
            self.notes_.append(f"Left out {blank:,} of the {role} pairs: the source or the target is blank.")
        return kept

    def _split(self, texts: Texts, valid: Any) -> tuple[Texts, Texts]:
        if valid is not None:
            return texts, self._filled(_aligned(*as_pair(valid, "sources, targets")), "validation")
        copies = number_copies(TextPipeline().split(texts[0]))
        share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / (copies.max() + 1))
        held = hold_out(copies, np.zeros_like(copies), self.seed, share)
        return _kept(texts, ~held), _kept(texts, held)

    def _note_long_pairs(self, given: int, kept: int) -> None:
        if not kept:
            raise InputError(f"Every pair has more than {self.max_length:,} tokens on a side. Raise max_length.")
        if kept < given:
            self.notes_.append(
                f"Left out {given - kept:,} of the pairs: they are over max_length, {self.max_length:,} tokens."
            )

    def _learn(self, pairs: Pairs, held: Pairs) -> None:
        recipe = choose_recipe(pairs, self._encoder, self, self._device())
        self._network = Seq2SeqNetwork(recipe.shape, self.cell).to(self._device())
        source, target = (_UNIT_NAMES.get(side.unit, "words") for side in (self._encoder.source, self._encoder.target))
        self.notes_.append(
            f"{len(pairs):,} pairs, from {source} to {target}; {recipe.shape.num_layers} × {recipe.shape.hidden_size}"
            f" units on each side, {sum(weight.numel() for weight in self._network.parameters()):,} weights."
        )
        objective = teacher_forcing(self._network, recipe, held, self.label_smoothing)
        share = 1 - _SCORING_SECONDS / max(self._seconds_left() or 0.0, 5 * _SCORING_SECONDS) if len(held) else 1.0
        self._train(self._network, objective, recipe.optimization, recipe.budget, time_share=share)

    def _score_sample(self, held: Texts) -> dict[str, Any] | None:
        pairs = self._encoder.pairs(*held)
        rows = np.flatnonzero(pairs.sources.lengths <= self.max_length + 1)
        rows = rows[:: 1 + len(pairs.targets.values) // _SCORED_TOKENS]
        return self.evaluate(*([side[row] for row in rows] for side in held)) if len(rows) else None

    @torch.no_grad()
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

    def _embedded_words(self) -> tuple[list[str], Tensor]:
        return self._encoder.source.vocabulary.words, self._network.embedding[len(SPECIALS) :]

    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        state = {"encoder": self._encoder.to_state(), "shape": asdict(self._network.shape)}
        state |= {"lengths": asdict(self._lengths), "columns": self.columns_}
        return state, self._network.state_dict()

    def _restore(self, state: dict[str, Any], arrays: dict[str, Tensor]) -> None:
        self._encoder, self._lengths = PairEncoder.from_state(state["encoder"]), Lengths(**state["lengths"])
        self.columns_, self.held_out_ = dict(state["columns"]), None
        self._network = Seq2SeqNetwork(Shape(**state["shape"]), self.cell)
        self._network.load_state_dict(arrays)
        self._network.to(self._device()).eval()


def _aligned(sources: Any, targets: Any) -> Texts:
    sources, targets = ([text.strip() for text in as_texts(side)] for side in (sources, targets))
    if len(sources) != len(targets):
        raise InputError(f"There are {len(sources):,} sources but {len(targets):,} targets.")
    return sources, targets


def _kept(texts: Texts, mask: Any) -> Texts:
    return list(compress(texts[0], mask)), list(compress(texts[1], mask))
