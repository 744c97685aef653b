"""Label-smoothed cross-entropy that turns the logits into their own gradient.

torch's makes five more arrays of the logits' size, in float32, which took a quarter of a training step.
"""

from typing import Any

import torch
from torch import Tensor

from recurra.data.text.vocabulary import PAD


def smoothed_cross_entropy(logits: Tensor, wanted: Tensor, smoothing: float) -> Tensor:
    """The sum over the rows whose `wanted` (rows,) is not PAD. It overwrites `logits` (rows, tokens)."""
    return _InPlace.apply(logits, wanted[:, None], smoothing)


class _InPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, wanted: Tensor, smoothing: float) -> Tensor:
        lead = logits.gather(1, wanted).float() - logits.mean(1, keepdim=True).float()
        chances = torch.softmax(logits, 1, out=logits)
        right, counted = chances.gather(1, wanted).float(), wanted != PAD
        even_share = smoothing / logits.shape[1]
        chances.sub_(even_share).scatter_(1, wanted, (right - even_share - (1 - smoothing)).to(chances.dtype))
        ctx.gradient, ctx.counted = chances.detach(), counted
        return ((smoothing * lead - right.clamp_min(1e-37).log()) * counted).sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        gradient, ctx.gradient = ctx.gradient, None
        return gradient.mul_((upstream * ctx.counted).to(gradient.dtype)), None, None
