"""Truncated backpropagation through time: streams of the corpus, each carrying its state from window to window."""

from collections.abc import Iterator
from typing import NamedTuple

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


class Batch(NamedTuple):
    ids: Tensor  # (streams, steps + 1)
    keeps: Tensor  # (streams, 1): who keeps their state
    draw: Tensor | None = None  # (strata,): the tokens scored
    strata: Tensor | None = None  # (streams × steps,): each target's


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
            sizes = torch.from_numpy(self.strata.sizes[self.strata.of_token])
            self.offsets = network.prior + sizes.to(network.prior.device).log()
        # Gathering a sparse gradient's rows makes a GPU wait, and saves it little.
        self.is_sparse = self.strata is not None and network.embedding.is_cpu

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        streams, steps = self.recipe.streams, self.recipe.truncation
        self.carried["state"] = None
        for ids in self.corpus.windows(streams, steps, int(rng.integers(len(self.corpus)))):
            ids[self.stands_for_unknown[ids] & (rng.random(ids.shape) < 0.5)] = UNKNOWN
            keeps = rng.random((streams, 1)) >= steps / (steps + _TOKENS_BETWEEN_RESETS)
            arrays = [self.processes.share(ids), self.processes.share(keeps)]
            if self.strata:
                arrays += [self.strata.draw(rng), self.strata.of_token[arrays[0][:, 1:].ravel()]]
            yield Batch(*map(torch.from_numpy, arrays))

    def loss(self, batch: Batch) -> Tensor:
        network, (ids, keeps, draw, strata) = self.network, batch
        targets = ids[:, 1:].flatten()
        if draw is None:
            vectors = self._advance(functional.embedding(ids[:, :-1], network.embedding), keeps)
            return functional.cross_entropy(network.logits(vectors), targets)

        # One sparse look-up serves the inputs, the targets and the draw, so only those rows are updated.
        rows = functional.embedding(torch.cat([ids.flatten(), draw]), network.embedding, sparse=self.is_sparse)
        text, drawn = rows.split([ids.numel(), len(draw)])
        text = text.unflatten(0, ids.shape)
        vectors = self._advance(text[:, :-1], keeps)
        bias = (network.bias + self.offsets).index_select(0, torch.cat([targets, draw]))
        true_bias, drawn_bias = bias.split([len(targets), len(draw)])
        true_scores = (vectors * text[:, 1:].flatten(0, 1)).sum(1) + true_bias
        return SampledLoss.apply(vectors, drawn, drawn_bias, true_scores, strata)

    def _advance(self, embedded: Tensor, keeps: Tensor) -> Tensor:
        """(streams, steps, embedding) -> (streams × steps, embedding)"""
        state = self.carried["state"]
        state = state and tree_map(lambda entry: torch.where(keeps, entry.detach(), 0.0), state)
        vectors, self.carried["state"] = self.network(embedded, state)
        return vectors.flatten(0, 1)
