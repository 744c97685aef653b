"""`LanguageModel`."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from recurra.data.text.pipeline import TextPipeline
from recurra.errors import InputError, suggest
from recurra.options import check_options
from recurra.tasks.lm.corpus import Corpus
from recurra.tasks.lm.generation import Reader, draw_tokens
from recurra.tasks.lm.lexicon import FIRST_WORD, LINE_END, UNKNOWN, Lexicon, choose_splitting
from recurra.tasks.lm.network import Network, Shape
from recurra.tasks.lm.objective import Streams
from recurra.tasks.lm.options import LanguageModelOptions, Sampling
from recurra.tasks.lm.reading import Block, read_blocks
from recurra.tasks.lm.recipe import choose_recipe, operations_per_second, used_weights
from recurra.tasks.lm.scoring import span_log_probabilities, text_log_probability
from recurra.tasks.words.inputs import as_texts
from recurra.tasks.words.neighbours import TaskWithEmbeddings
from recurra.training import Budget, Objective

_VOCABULARY_SIZE = 50_000
_SAMPLE_CHARACTERS = 8_000_000  # from which the subwords are learnt
_CHECK_TOKENS = 16_384


class LanguageModel(LanguageModelOptions, TaskWithEmbeddings):
    """Predicts the next word, character or subword. A line's end is a token, spelt "\\n".

    A `text` is a str, the `pathlib.Path` of a file or a folder, or a list of either.
    After `fit`: `tokens_`, `network_`, `history_`, `notes_`, and `held_out_`, which is `evaluate` on held-out text.
    """

    network_: Network
    held_out_: dict[str, Any] | None

    @property
    def tokens_(self) -> list[str]:
        return self._lexicon.tokens

    def fit(self, text: Any, valid: Any = None, *, encoding: str | None = None) -> Self:
        """Without `valid`, a few stretches of the text are held out."""
        with self._fitting():
            blocks = read_blocks(text, encoding, self.notes_)
            sample = _first_blocks(blocks)
            lines = [line for block in sample for line in block.lines]
            if not any(map(str.strip, lines)):
                raise InputError("There is no text to learn from.")
            pipeline = choose_splitting(lines, self)
            corpus, held = Corpus.read(chain(sample, blocks), pipeline), None
            del sample, lines
            if valid is None:
                corpus, held = corpus.hold_out()
            self._choose_vocabulary(pipeline, corpus)
            if valid is not None:
                held = self._read(valid, encoding, self.notes_)
            self._learn(corpus.numbered_by(self._lexicon), held and held.numbered_by(self._lexicon))
        return self

    def evaluate(self, text: Any, *, encoding: str | None = None, notes: list[str] | None = None) -> dict[str, Any]:
        """Perplexity, and the same in nats and bits a token, over every token and the whole vocabulary."""
        return self._scores(self._read(text, encoding, [] if notes is None else notes))

    def perplexity(self, text: Any, *, encoding: str | None = None) -> float:
        return self.evaluate(text, encoding=encoding)["perplexity"]

    def score(self, sentences: Any) -> np.ndarray:
        """Each sentence's natural-log probability, read on its own and with its line's end."""
        self._require_fitted()
        lines = [_lines(sentence.removesuffix("\n")) for sentence in as_texts(sentences)]
        corpus = Corpus.read([Block(list(chain.from_iterable(lines)))], self._lexicon.pipeline)
        edges = np.flatnonzero(corpus.codes == LINE_END)[np.cumsum([0, *map(len, lines)])]
        return span_log_probabilities(self.network_, corpus, edges)

    def next_tokens(self, prompt: str = "") -> dict[str, float]:
        """Every token's probability of following the prompt, likeliest first."""
        context = self._context(prompt)
        chances = torch.from_numpy(Reader(self.network_).logits_after(context)).double().softmax(0).numpy()
        order = np.argsort(-chances, kind="stable")
        return dict(zip(map(self.tokens_.__getitem__, order.tolist()), chances[order].tolist(), strict=True))

    def generate(self, prompt: str = "", max_tokens: int = Sampling.max_tokens, **sampling: Any) -> str:
        """The prompt and what follows it. `sampling` takes temperature, top_k, top_p and seed."""
        continuation = "".join(self.stream(prompt, max_tokens, **sampling))
        return prompt + continuation

    def stream(self, prompt: str = "", max_tokens: int = Sampling.max_tokens, **sampling: Any) -> Iterator[str]:
        """What `generate` adds to the prompt, a token at a time."""
        for name in sampling.keys() - (known := vars(Sampling()).keys()):
            raise InputError(f"Generation has no option {name!r}.{suggest(name, known)} It has {', '.join(known)}.")
        check_options(chosen := Sampling(max_tokens=max_tokens, **sampling))
        if chosen.top_p is not None and chosen.top_p > 1:
            raise InputError(f"top_p must be at most 1, not {chosen.top_p}.")
        context = self._context(prompt)
        # After a space, the next word needs no other.
        line = [] if context[-1] == LINE_END or prompt[-1].isspace() else [id for id in context if id != LINE_END]
        return self._lexicon.spell(draw_tokens(self.network_, context, chosen), line)

    def unknown_tokens(self, text: str) -> list[str]:
        """The tokens of a text that the model reads as `<unk>`."""
        self._require_fitted()
        corpus = Corpus.read([Block(_lines(text))], self._lexicon.pipeline)
        return [corpus.distinct[code] for code in np.flatnonzero(corpus.ids == UNKNOWN) if code != UNKNOWN]

    def _choose_vocabulary(self, pipeline: TextPipeline, corpus: Corpus) -> None:
        if pipeline.subwords:
            pipeline = pipeline.with_vocabulary(pipeline.split([]), None, 1)
        else:
            vocabulary = corpus.vocabulary(self.vocab_size or _VOCABULARY_SIZE, self.min_count or 1)
            pipeline = replace(pipeline, vocabulary=vocabulary)
        self._lexicon = Lexicon(pipeline)
        if len(self.tokens_) == FIRST_WORD:
            raise InputError(f"No token occurs min_count={self.min_count or 1} times in the training text.")
        if pipeline.unit == "space" and self.tokenized is None:
            self.notes_.append(
                "The text looks tokenised, so it was split on white space; --no-tokenized overrides that."
            )

    def _learn(self, corpus: Corpus, held: Corpus | None) -> None:
        device, seconds = self._device(), self._seconds_left()
        operations = None if seconds is None else max(seconds * operations_per_second(device), 1.0)
        recipe = choose_recipe(self, len(corpus), len(self.tokens_), operations)
        self.network_ = network = Network(recipe.shape, self.cell, recipe.dropouts).to(device)
        streams = Streams(network, corpus, corpus.counts(len(self.tokens_)), recipe)

        objective = Objective(streams.batches, streams.loss, None, "nats", {"embedding": recipe.embedding_rate})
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

    def _read(self, text: Any, encoding: str | None, notes: list[str]) -> Corpus:
        self._require_fitted()
        corpus = Corpus.read(read_blocks(text, encoding, notes), self._lexicon.pipeline)
        if not corpus:
            raise InputError("The text to score is empty.")
        return corpus

    def _scores(self, corpus: Corpus) -> dict[str, Any]:
        nats = -text_log_probability(self.network_, corpus) / len(corpus)
        return {
            "perplexity": math.inf if nats > 700 else math.exp(nats),
            "nats": nats,
            "bits": nats / math.log(2),
            "tokens": len(corpus),
            "unknown_tokens": int(corpus.counts(len(self.tokens_))[UNKNOWN]),
        }

    def _context(self, prompt: str) -> list[int]:
        self._require_fitted()
        if not isinstance(prompt, str):
            raise InputError(f"The prompt must be a str, not {prompt!r:.40}.")
        return Corpus.read([Block(_lines(prompt), is_open=True)], self._lexicon.pipeline).take(slice(None)).tolist()

    def _embedded_words(self) -> tuple[list[str], Tensor]:
        return self.tokens_[FIRST_WORD:], self.network_.embedding[FIRST_WORD:]

    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        state = {"pipeline": self._lexicon.pipeline.to_state(), "shape": asdict(self.network_.shape)}
        return state | {"held_out": self.held_out_}, self.network_.state_dict()

    def _restore(self, state: dict[str, Any], arrays: dict[str, Tensor]) -> None:
        self._lexicon, self.held_out_ = Lexicon(TextPipeline.from_state(state["pipeline"])), state["held_out"]
        self.network_ = Network(Shape(**state["shape"]), self.cell)
        self.network_.load_state_dict(arrays)
        self.network_.to(self._device()).eval()


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").split("\n")


def _first_blocks(blocks: Iterator[Block]) -> list[Block]:
    taken, size = [], 0
    while size < _SAMPLE_CHARACTERS and (block := next(blocks, None)):
        taken.append(block)
        size += sum(map(len, block.lines)) + len(block.lines)
    return taken
