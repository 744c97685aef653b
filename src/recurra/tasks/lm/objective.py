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
from recurra.training import Processes

_TOKENS_BETWEEN_RESETS = 2_000  # prompts and sentences start from a zero state, so training must meet it too
_EARLIER_TOKENS = 20_000  # in fine-tuning, the earlier frequencies count as at least this much text

Batch = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # ids (streams, steps + 1), who keeps their state, the draw


class Streams:
    def __init__(
        self,
        network: Network,
        corpus: Corpus,
        counts: np.ndarray,
        recipe: Recipe,
        processes: Processes,
        earlier_prior: Tensor | None = None,
    ) -> None:
        """`earlier_prior` is that of the network being fine-tuned, which knows the first tokens."""
        self.network, self.corpus, self.recipe, self.processes = network, corpus, recipe, processes
        self.carried: dict[str, State | None] = {"state": None}
        self.strata = Strata(counts, recipe.softmax_size) if recipe.softmax_size < len(counts) else None
        # New tokens are about as common as those seen once, which stand in for them where the text has no UNK.
        is_new = np.arange(len(counts)) >= (FIRST_WORD if earlier_prior is None else len(earlier_prior))
        self.stands_for_unknown = (counts == 1) & is_new & (counts[UNKNOWN] == 0)
        expected = counts + 0.5
        if earlier_prior is not None:
            weight = max(len(corpus), _EARLIER_TOKENS)
            expected[~is_new] = counts[~is_new] + weight * earlier_prior.double().exp().cpu().numpy()
        expected[UNKNOWN] += self.stands_for_unknown.sum() / 2
        network.prior.copy_(torch.from_numpy(np.log(expected / expected.sum())))
        if self.strata:
            self.offsets = network.prior + self._tensor(self.strata.sizes[self.strata.of_token]).log()

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        streams, steps = self.recipe.streams, self.recipe.truncation
        self.carried["state"] = None
        for ids in self.corpus.windows(streams, steps, int(rng.integers(len(self.corpus)))):
            ids[self.stands_for_unknown[ids] & (rng.random(ids.shape) < 0.5)] = UNKNOWN
            keeps = rng.random((streams, 1)) >= steps / (steps + _TOKENS_BETWEEN_RESETS)
            yield self.processes.share(ids), self.processes.share(keeps), self.strata.draw(rng) if self.strata else None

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
        state = self.carried["state"]
        state = state and tree_map(lambda entry: torch.where(kept, entry.detach(), 0.0), state)
        vectors, self.carried["state"] = self.network(embedded, state)
        return vectors.flatten(0, 1)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.network.bias.device)
