"""Attention from a decoder's states to an encoder's."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Memory(NamedTuple):
    """What is attended to. It is made once, however many steps then read it."""

    keys: Tensor  # (batch, heads, source steps, width / heads)
    values: Tensor  # the same
    padding: Tensor  # (batch, 1, 1, source steps): 0 within a sequence, -inf past its end


class Attention(nn.Module):
    """Scaled dot-product attention with several heads."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"A width of {width} cannot be split among {heads} heads.")
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width, bias=False) for _ in range(4))

    def remember(self, states: Tensor, lengths: Tensor) -> Memory:
        """states (batch, source steps, width), finite in the padding too; lengths (batch,), each at least 1."""
        outside = torch.arange(states.shape[1], device=states.device) >= lengths.to(states.device)[:, None]
        keys, values = self._by_head(self.key(states)), self._by_head(self.value(states))
        return Memory(keys, values, keys.new_zeros(outside.shape).masked_fill_(outside, -torch.inf)[:, None, None])

    def forward(self, queries: Tensor, memory: Memory) -> Tensor:
        """(batch, queries, width) -> the same. Queries do not see each other, so they may be steps or beams."""
        weights = self.weights(queries, memory)
        with torch.autocast("cpu", enabled=False):  # products this small are slower in bfloat16
            read = weights @ memory.values
        return self.output(read.transpose(1, 2).flatten(2))

    def weights(self, queries: Tensor, memory: Memory) -> Tensor:
        """(batch, heads, queries, source steps)"""
        by_head = self._by_head(self.query(queries))
        with torch.autocast("cpu", enabled=False):
            return torch.add(memory.padding, by_head @ memory.keys.mT, alpha=by_head.shape[3] ** -0.5).softmax(3)

    def _by_head(self, x: Tensor) -> Tensor:
        by_head = x.unflatten(2, (self.heads, -1)).transpose(1, 2)
        return by_head.to(self.query.weight.dtype, memory_format=torch.contiguous_format).contiguous()
