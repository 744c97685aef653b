"""Truncated backpropagation through time: streams of the corpus, each carrying its state from window to window."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_map

from recurra.tasks.lm.corpus import Corpus
from recurra.tasks.lm.lexicon import FIRST_WORD, UNKNOWN
from recurra.tasks.lm.network import Network, State
from recurra.tasks.lm.recipe import Recipe
from recurra.tasks.lm.sampled_softmax import SampledLoss, Strata

_TOKENS_BETWEEN_RESETS = 2_000  # prompts and sentences start from a zero state, so training must meet it too

Batch = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # ids (streams, steps + 1), who keeps their state, the draw


class Streams:
    def __init__(self, network: Network, corpus: Corpus, counts: np.ndarray, recipe: Recipe) -> None:
        self.network, self.corpus, self.recipe = network, corpus, recipe
        self.state: State | None = None
        self.strata = Strata(counts, recipe.softmax_size) if recipe.softmax_size < len(counts) else None
        # New tokens are about as common as those seen once, which stand in for them where the text has no UNK.
        self.stands_for_unknown = (counts == 1) & (np.arange(len(counts)) >= FIRST_WORD) & (counts[UNKNOWN] == 0)
        expected = counts + 0.5
        expected[UNKNOWN] += self.stands_for_unknown.sum() / 2
        network.prior.copy_(torch.from_numpy(np.log(expected / expected.sum())))
        if self.strata:
            self.offsets = network.prior + self._tensor(self.strata.sizes[self.strata.of_token]).log()

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        streams, steps = self.recipe.streams, self.recipe.truncation
        self.state = None
        for ids in self.corpus.windows(streams, steps, int(rng.integers(len(self.corpus)))):
            ids[self.stands_for_unknown[ids] & (rng.random(ids.shape) < 0.5)] = UNKNOWN
            keeps = rng.random((streams, 1)) >= steps / (steps + _TOKENS_BETWEEN_RESETS)
            yield ids, keeps, self.strata.draw(rng) if self.strata else None

    def loss(self, batch: Batch) -> Tensor:
        network, strata = self.network, self.strata
        ids, keeps, draw = batch
        if strata is None or draw is None:
            tokens = self._tensor(ids)
            vectors = self._advance(functional.embedding(tokens[:, :-1], network.embedding), keeps)
            return functional.cross_entropy(network.logits(vectors), tokens[:, 1:].flatten())

        # One sparse look-up serves the inputs, the targets and the draw, so only those rows are updated.
        rows = functional.embedding(self._tensor(np.append(ids, draw)), network.embedding, sparse=True)
        text, drawn = rows.split([ids.size, len(draw)])
        text, targets = text.unflatten(0, ids.shape), ids[:, 1:].ravel()
        vectors = self._advance(text[:, :-1], keeps)
        bias = (network.bias + self.offsets).index_select(0, self._tensor(np.append(targets, draw)))
        true_bias, drawn_bias = bias.split([len(targets), len(draw)])
        true_scores = (vectors * text[:, 1:].flatten(0, 1)).sum(1) + true_bias
        return SampledLoss.apply(vectors, drawn, drawn_bias, true_scores, self._tensor(strata.of_token[targets]))

    def _advance(self, embedded: Tensor, keeps: np.ndarray) -> Tensor:
        """(streams, steps, embedding) -> (streams × steps, embedding)"""
        kept = self._tensor(keeps)
        state = self.state and tree_map(lambda entry: torch.where(kept, entry.detach(), 0.0), self.state)
        vectors, self.state = self.network(embedded, state)
        return vectors.flatten(0, 1)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.network.bias.device)
