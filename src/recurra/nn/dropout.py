"""Dropout that keeps up with the fused layers on a CPU."""

import torch
from torch import Tensor

_LEVELS = 128


def dropout(x: Tensor, share: float | Tensor) -> Tensor:
    """`torch.dropout` in training mode. On a CPU one draw decides eight entries, and `share` is cut to 128ths."""
    if isinstance(share, Tensor):  # which may change between replays of a CUDA graph
        return x * ((torch.rand_like(x) >= share) / (1 - share))
    if not x.is_cpu:
        return torch.dropout(x, share, True)
    dropped = int(share * _LEVELS)
    if not dropped:
        return x
    draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_().view(torch.uint8)[: x.numel()]
    kept = draws.bitwise_and_(_LEVELS - 1).ge_(dropped).view(x.shape)
    return x * kept.to(x.dtype).mul_(_LEVELS / (_LEVELS - dropped))
