"""Embedding, recurrent layers, and a projection back to the embedding, which is also the output layer."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from recurra.errors import InputError
from recurra.nn import recurrent_stack
from recurra.nn.dense import linear
from recurra.tasks.words.embedding import drop_channels

State = list[Any]  # one entry a layer


@dataclass(frozen=True)
class Shape:
    vocabulary: int
    embedding: int
    hidden: int
    layers: int


@dataclass(frozen=True)
class Dropouts:
    """`input`, `output` and `recurrent` are variational: a stream keeps one mask for all steps of a window."""

    input: float = 0.0
    output: float = 0.0
    recurrent: float = 0.0
    weight: float = 0.0


class Network(nn.Module):
    def __init__(self, shape: Shape, cell: Any, dropouts: Dropouts | None = None) -> None:
        super().__init__()
        self.shape, self.dropouts = shape, dropouts or Dropouts()
        self.embedding = nn.Parameter(torch.randn(shape.vocabulary, shape.embedding).mul_(0.1))
        self.bias = nn.Parameter(torch.zeros(shape.vocabulary))
        # Each token's log frequency. As part of the bias, weight decay would wear it away.
        self.prior = nn.Buffer(torch.zeros(shape.vocabulary))
        widths = [shape.embedding] + [shape.hidden] * (shape.layers - 1)
        self.layers = nn.ModuleList(recurrent_stack(cell, width, shape.hidden) for width in widths)
        self.projection = nn.Linear(shape.hidden, shape.embedding, bias=False)
        if isinstance(cell, str):
            for layer in self.layers:
                vars(layer).update(recurrent_dropout=self.dropouts.recurrent, weight_dropout=self.dropouts.weight)
        elif self.dropouts.recurrent or self.dropouts.weight:
            raise InputError("recurrent_dropout and weight_dropout need one of the cells rnn, gru and lstm.")

    def forward(self, x: Tensor, state: State | None = None, lengths: Tensor | None = None) -> tuple[Tensor, State]:
        """Embedded tokens (batch, steps, embedding) to vectors of that shape, which the next token's should match."""
        x, after = drop_channels(x, self.dropouts.input, self.training), []
        for index, layer in enumerate(self.layers):
            x, own = layer(x, state and state[index], lengths=lengths)
            x = drop_channels(x, self.dropouts.output, self.training)
            after.append(own)
        return linear(x, self.projection.weight), after

    def logits(self, vectors: Tensor) -> Tensor:
        """(..., embedding) -> (..., vocabulary)"""
        return linear(vectors, self.embedding, self.prior + self.bias)
