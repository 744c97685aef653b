"""What a fitted language model does, whether torch or an exported graph runs its network."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from recurra.errors import InputError, suggest
from recurra.options import check_options
from recurra.tasks.lm.corpus import Corpus
from recurra.tasks.lm.engine import Engine
from recurra.tasks.lm.generation import draw_tokens
from recurra.tasks.lm.lexicon import LINE_END, UNKNOWN, Lexicon
from recurra.tasks.lm.options import Sampling
from recurra.tasks.lm.reading import Block, read_blocks
from recurra.tasks.lm.scoring import span_log_probabilities, text_log_probability
from recurra.tasks.predictor import Predictor
from recurra.tasks.words.inputs import as_texts


class LanguageModelling(Predictor):
    network_: Engine
    _lexicon: Lexicon

    @property
    def tokens_(self) -> list[str]:
        return self._lexicon.tokens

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
        logits = self.network_.reader().logits_after(context).astype(np.float64)
        chances = np.exp(logits - np.logaddexp.reduce(logits))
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
        return self._lexicon.spell(draw_tokens(self.network_.reader(), context, chosen), line)

    def unknown_tokens(self, text: str) -> list[str]:
        """The tokens of a text that the model reads as `<unk>`."""
        self._require_fitted()
        corpus = Corpus.read([Block(_lines(text))], self._lexicon.pipeline)
        return [corpus.distinct[code] for code in np.flatnonzero(corpus.ids == UNKNOWN) if code != UNKNOWN]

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


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").split("\n")
