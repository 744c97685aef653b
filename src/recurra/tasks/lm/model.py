"""`LanguageModel`."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import chain
from typing import Any, Self

from torch import Tensor

from recurra.data.text.pipeline import TextPipeline
from recurra.errors import InputError
from recurra.tasks.inheritance import inherit, lengthened
from recurra.tasks.lm.corpus import Corpus
from recurra.tasks.lm.lexicon import FIRST_WORD, UNKNOWN, Lexicon, choose_splitting
from recurra.tasks.lm.network import Network, Shape
from recurra.tasks.lm.objective import Streams
from recurra.tasks.lm.options import LanguageModelOptions
from recurra.tasks.lm.predicting import LanguageModelling
from recurra.tasks.lm.reading import Block, read_blocks
from recurra.tasks.lm.recipe import choose_recipe, operations_per_second, used_weights
from recurra.tasks.words.growth import extended, growth_note, with_new_characters
from recurra.tasks.words.neighbours import TaskWithEmbeddings
from recurra.training import Budget, Objective

_VOCABULARY_SIZE = 50_000
_SAMPLE_CHARACTERS = 8_000_000  # from which the subwords are learnt
_CHECK_TOKENS = 16_384


class LanguageModel(LanguageModelOptions, TaskWithEmbeddings, LanguageModelling):
    """Predicts the next word, character or subword. A line's end is a token, spelt "\\n".

    A `text` is a str, the `pathlib.Path` of a file or a folder, or a list of either.
    After `fit`: `tokens_`, `network_`, `history_`, `notes_`, and `held_out_`, which is `evaluate` on held-out text.
    """

    _FIXED = (*TaskWithEmbeddings._FIXED, "embedding_size", "unit", "tokenized", "lowercase")
    _FINE_TUNING_RATE = 0.7
    network_: Network
    held_out_: dict[str, Any] | None

    def fit(self, text: Any, valid: Any = None, *, encoding: str | None = None) -> Self:
        """Without `valid`, a few stretches of the text are held out."""
        with self._fitting():
            blocks = read_blocks(text, encoding, self.notes_)
            sample = _first_blocks(blocks)
            lines = [line for block in sample for line in block.lines]
            if not any(map(str.strip, lines)):
                raise InputError("There is no text to learn from.")
            start = self._start
            pipeline = with_new_characters(start._lexicon.pipeline, lines) if start else choose_splitting(lines, self)
            corpus, held = Corpus.read(chain(sample, blocks), pipeline), None
            del sample, lines
            if valid is None:
                corpus, held = corpus.hold_out()
            self._choose_vocabulary(pipeline, corpus)
            if valid is not None:
                held = self._read(valid, encoding, self.notes_)
            corpus, held = corpus.numbered_by(self._lexicon), held and held.numbered_by(self._lexicon)
            self._learns_from(corpus, held)
            self._learn(corpus, held)
        return self

    def _choose_vocabulary(self, pipeline: TextPipeline, corpus: Corpus) -> None:
        if pipeline.subwords:
            pipeline = pipeline.with_vocabulary(pipeline.split([]), None, 1)
        else:
            vocabulary = corpus.vocabulary(self.vocab_size or _VOCABULARY_SIZE, self.min_count or 1)
            pipeline = replace(pipeline, vocabulary=extended(pipeline.vocabulary, vocabulary, self.vocab_size))
        self._lexicon = Lexicon(pipeline)
        if self._start:
            self.notes_.append(growth_note(len(self.tokens_) - len(self._start.tokens_)))
            return
        if len(self.tokens_) == FIRST_WORD:
            raise InputError(f"No token occurs min_count={self.min_count or 1} times in the training text.")
        if pipeline.unit == "space" and self.tokenized is None:
            self.notes_.append(
                "The text looks tokenised, so it was split on white space; --no-tokenized overrides that."
            )

    def _learn(self, corpus: Corpus, held: Corpus | None) -> None:
        earlier, operations = self._start and self._start.network_, self._checkpoint.settle("work", self._operations)
        recipe = choose_recipe(self, len(corpus), len(self.tokens_), operations, earlier and earlier.shape)
        self.network_ = network = Network(recipe.shape, self.cell, recipe.dropouts).to(self._device())
        if earlier:
            _hand_on(network, earlier)
        counts, processes = corpus.counts(len(self.tokens_)), self._checkpoint.processes
        streams = Streams(network, corpus, counts, recipe, processes, earlier and earlier.prior)

        objective = Objective(
            streams.batches,
            streams.loss,
            metric="nats",
            rate_scales={"embedding": recipe.embedding_rate},
            carried=streams.carried,
            sparse=[network.embedding] if streams.is_sparse else [],
            for_graph=lambda batch: batch,  # windows have one length
        )
        time_share = 1.0
        if held:
            checked = held.part(0, min(len(held), _CHECK_TOKENS, max(len(corpus) // 20, 2_000)))
            objective = replace(objective, validate=lambda: self._scores(checked)["nats"])
            if operations:  # leave time to score all the held-out text
                scoring = 2 * used_weights(recipe.shape, self.cell, len(self.tokens_)) * len(held)
                time_share = max(1 - 2 * scoring / operations, 0.5)
        budget = Budget(recipe.epochs, corpus.window_count(recipe.streams, recipe.truncation))
        self._train(network, objective, recipe.optimization, budget, time_share=time_share)
        self.held_out_ = self._scores(held) if held else None

    def _operations(self) -> float | None:
        """The floating-point work that there is time for."""
        seconds = self._seconds_left()
        return None if seconds is None else max(seconds * operations_per_second(self._device()), 1.0)

    def _embedded_words(self) -> tuple[list[str], Tensor]:
        return self.tokens_[FIRST_WORD:], self.network_.embedding[FIRST_WORD:]

    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        state = {"pipeline": self._lexicon.pipeline.to_state(), "shape": asdict(self.network_.shape)}
        return state | {"held_out": self.held_out_}, self.network_.state_dict()

    def _restore(self, state: dict[str, Any], arrays: dict[str, Tensor]) -> None:
        self._lexicon, self.held_out_ = Lexicon(TextPipeline.from_state(state["pipeline"])), state["held_out"]
        self.network_ = self._restored(Network(Shape(**state["shape"]), self.cell), arrays)


def _hand_on(network: Network, earlier: Network) -> None:
    """A new token starts as the unknown one, which is how the earlier network read it."""
    size = network.shape.vocabulary
    tables = {"embedding": earlier.embedding, "bias": earlier.bias, "prior": earlier.prior}
    inherit(network, earlier, {name: lengthened(table, size, table[UNKNOWN]) for name, table in tables.items()})


def _first_blocks(blocks: Iterator[Block]) -> list[Block]:
    taken, size = [], 0
    while size < _SAMPLE_CHARACTERS and (block := next(blocks, None)):
        taken.append(block)
        size += sum(map(len, block.lines)) + len(block.lines)
    return taken
