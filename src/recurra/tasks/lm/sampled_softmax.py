"""A training loss that scores only part of a large vocabulary.

The vocabulary is cut into strata: a common token has one to itself, and rare ones share. A step draws one token of
each stratum, and the true token takes the place of its own stratum's draw. With the log of each stratum's size added
to the scores, picking the true token among these has the same optimum as the softmax over all tokens.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recurra.nn.dense import linear_gradients, product

_FLATTENING = 0.75  # rare tokens are drawn more often than they occur, as they are far likelier in some contexts


class Strata:
    def __init__(self, counts: np.ndarray, size: int) -> None:
        """`counts` (vocabulary,) is how often each token occurs, and `size` the number of strata."""
        self.order = np.argsort(-counts, kind="stable")
        total = np.concatenate([[0], np.cumsum((counts[self.order] + 1.0) ** _FLATTENING)])
        edges = [0]
        for left in range(size, 0, -1):  # each stratum takes an even share of the weight that is left
            start = edges[-1]
            end = int(np.searchsorted(total, total[start] + (total[-1] - total[start]) / left, "right")) - 1
            edges.append(min(max(end, start + 1), len(counts) - left + 1) if left > 1 else len(counts))
        self.starts, self.sizes = np.array(edges[:-1]), np.diff(edges)
        self.of_token = np.empty(len(counts), np.int64)
        self.of_token[self.order] = np.repeat(np.arange(size), self.sizes)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self.order[self.starts + rng.integers(self.sizes)]


class SampledLoss(torch.autograd.Function):
    """Mean cross-entropy of `vectors @ weight.T + bias` (rows, strata), with `true_scores` (rows,) put at `strata`."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, weight: Tensor, bias: Tensor, true_scores: Tensor, strata: Tensor) -> Tensor:
        places = strata[:, None]
        shares = product(vectors, weight, bias).scatter_(1, places, true_scores[:, None]).softmax(1)
        true_shares = shares.gather(1, places)[:, 0]
        ctx.save_for_backward(shares.scatter_(1, places, 0.0), vectors, weight, true_shares)
        return -true_shares.clamp_min(torch.finfo(shares.dtype).tiny).log().mean()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        shares, vectors, weight, true_shares = ctx.saved_tensors
        scale = upstream / len(vectors)
        gradients = (*linear_gradients(shares, vectors, weight), true_shares - 1)
        return *(gradient.mul_(scale) for gradient in gradients), None
