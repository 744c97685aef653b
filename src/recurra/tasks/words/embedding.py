"""The embedding layer of the text tasks."""

import torch
from torch import Tensor, nn

from recurra.data.text.vocabulary import UNK

_INITIAL_SPREAD = 0.1  # at torch's default of 1, a rare word's vector stays mostly noise


class WordEmbedding(nn.Module):
    """In training, some tokens are read as UNK, so that the network learns what to do with new words."""

    def __init__(self, count: int, width: int, word_dropout: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(count, width).mul_(_INITIAL_SPREAD))
        self.word_dropout = word_dropout

    def forward(self, ids: Tensor) -> Tensor:
        if self.training and self.word_dropout:
            ids = ids.masked_fill(torch.rand(ids.shape, device=ids.device) < self.word_dropout, UNK)
        return self.weight.index_select(0, ids.flatten()).unflatten(0, ids.shape)


def drop_channels(sequences: Tensor, share: float, training: bool) -> Tensor:
    """Dropout on (batch, steps, width) with one mask for all steps: on a CPU, drawing a mask for each is slow."""
    if not (training and share):
        return sequences
    return sequences * nn.functional.dropout(sequences.new_ones(len(sequences), 1, sequences.shape[2]), share)
