"""A linear-chain conditional random field.

Its recursions are a few operations on a few numbers at each step, so they run as compiled loops on the CPU: in torch,
each step would cost more in launches than the whole sequence does here. Only where the GPU kernels are on does the
loss stay on the device, so that a CUDA graph can hold it.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recurra.jit import compiled
from recurra.kernels.batch import in_cuda_graph
from recurra.nn.crf_scan import ScannedLoss
from recurra.settings import uses_gpu_paths
from recurra.viterbi import viterbi


class CRF(nn.Module):
    """`transitions[a, b]` scores tag b after tag a. The extra last row and column stand for the start and the end.

    `allowed`, a boolean matrix of the same shape, rules transitions out in training and in decoding.
    """

    allowed: Tensor

    def __init__(self, tags: int, allowed: Tensor | None = None) -> None:
        super().__init__()
        self.transitions = nn.Parameter(torch.zeros(tags + 1, tags + 1))
        self.register_buffer("allowed", torch.ones(tags + 1, tags + 1, dtype=torch.bool))
        if allowed is not None:
            self.allowed.copy_(allowed)

    def forward(self, scores: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        """The negative log-likelihood, summed over the batch. scores: (batch, steps, tags); tags: (batch, steps)."""
        if scores.is_cpu or not uses_gpu_paths():
            return _NegativeLogLikelihood.apply(scores, self.constrained(), *self._checked_gold(scores, tags, lengths))
        if not in_cuda_graph(scores):
            self._checked_gold(scores, tags, lengths)
        tags, lengths = tags.to(scores.device), lengths.to(scores.device)
        return self._scanned_loss(scores.float(), self.constrained().float(), tags, lengths)

    def decode(self, scores: Tensor, lengths: Tensor) -> Tensor:
        """The best sequence of tags, (batch, steps), with zeros past each length."""
        steps = self._checked(scores, lengths)
        return torch.from_numpy(viterbi(_host(scores), _host(self.constrained()), steps)).to(scores.device)

    def constrained(self) -> Tensor:
        return self.transitions.masked_fill(~self.allowed, -torch.inf)

    @cached_property
    def _scanned_loss(self) -> ScannedLoss:
        return ScannedLoss()

    def _checked_gold(self, scores: Tensor, tags: Tensor, lengths: Tensor) -> tuple[np.ndarray, np.ndarray]:
        steps, gold = self._checked(scores, lengths), _host(tags, torch.int64)
        if gold.shape != scores.shape[:2]:
            raise ValueError(f"tags must be shaped {tuple(scores.shape[:2])}, not {gold.shape}")
        used = gold[np.arange(gold.shape[1]) < steps[:, None]]
        if ((used < 0) | (used >= scores.shape[2])).any():
            raise ValueError(f"tags must lie between 0 and {scores.shape[2] - 1}")
        return gold, steps

    def _checked(self, scores: Tensor, lengths: Tensor) -> np.ndarray:
        steps = _host(lengths, torch.int64)
        if scores.ndim != 3 or scores.shape[2] != len(self.transitions) - 1:
            raise ValueError(f"scores must be (batch, steps, {len(self.transitions) - 1}), not {tuple(scores.shape)}")
        if steps.shape != scores.shape[:1] or ((steps < 0) | (steps > scores.shape[1])).any():
            raise ValueError(f"lengths must be {len(scores)} numbers between 0 and {scores.shape[1]}")
        return steps


def _host(tensor: Tensor, dtype: torch.dtype = torch.float64) -> np.ndarray:
    return tensor.detach().to("cpu", dtype).contiguous().numpy()


class _NegativeLogLikelihood(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, scores: Tensor, transitions: Tensor, gold: np.ndarray, lengths: np.ndarray) -> Tensor:
        loss, for_scores, for_transitions = _forward_backward(_host(scores), _host(transitions), gold, lengths)
        context.save_for_backward(scores.new_tensor(for_scores), transitions.new_tensor(for_transitions))
        return transitions.new_tensor(loss)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        for_scores, for_transitions = context.saved_tensors
        return upstream * for_scores, upstream * for_transitions, None, None


@compiled(error_model="numpy", fastmath={"reassoc", "contract"})
def _forward_backward(
    scores: np.ndarray, transitions: np.ndarray, gold: np.ndarray, lengths: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The loss and its gradients, which are expected counts less the gold path's.

    Works on probabilities rescaled at each step, which takes one exponential a score instead of one a pair of tags.
    """
    edge = tags = scores.shape[2]
    moves = np.exp(transitions)
    loss, for_scores, for_transitions = 0.0, np.zeros_like(scores), np.zeros_like(transitions)
    emitted, ahead = np.empty(scores.shape[1:]), np.empty(scores.shape[1:])
    behind, onward = np.empty(tags), np.empty(tags)
    for row, length in enumerate(lengths):
        if length == 0:
            continue
        for step in range(length):
            peak, total = scores[row, step].max(), 0.0
            for tag in range(tags):
                ahead[step, tag] = moves[edge, tag] if step == 0 else 0.0
            for before in range(tags if step else 0):
                for tag in range(tags):
                    ahead[step, tag] += ahead[step - 1, before] * moves[before, tag]
            for tag in range(tags):
                emitted[step, tag] = np.exp(scores[row, step, tag] - peak)
                total += ahead[step, tag] * emitted[step, tag]
            for tag in range(tags):
                emitted[step, tag] /= total
                ahead[step, tag] *= emitted[step, tag]
            loss += peak + np.log(total)

        total = np.sum(ahead[length - 1] * moves[:tags, edge])
        loss += np.log(total)
        for tag in range(tags):
            behind[tag] = moves[tag, edge] / total
        for step in range(length - 1, -1, -1):
            for tag in range(tags):
                for_scores[row, step, tag] = ahead[step, tag] * behind[tag]
                onward[tag] = emitted[step, tag] * behind[tag]
            for before in range(tags if step else 0):
                total = 0.0
                for tag in range(tags):
                    total += moves[before, tag] * onward[tag]
                    for_transitions[before, tag] += ahead[step - 1, before] * moves[before, tag] * onward[tag]
                behind[before] = total
        for tag in range(tags):
            for_transitions[edge, tag] += for_scores[row, 0, tag]
            for_transitions[tag, edge] += for_scores[row, length - 1, tag]

        before = edge
        for step in range(length + 1):
            tag = gold[row, step] if step < length else edge
            loss -= transitions[before, tag]
            for_transitions[before, tag] -= 1
            if step < length:
                loss -= scores[row, step, tag]
                for_scores[row, step, tag] -= 1
            before = tag
    return loss, for_scores, for_transitions
