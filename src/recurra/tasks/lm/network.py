"""Embedding, recurrent layers, and a projection back to the embedding, which is also the output layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recurra.errors import InputError
from recurra.nn import recurrent_stack
from recurra.nn.dense import linear
from recurra.tasks.words.embedding import drop_channels

State = list[Any]  # one entry a layer
_MOST_LOGITS, _LEAST_ROWS = 1 << 21, 128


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
    window_tokens = 4_096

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

    def reader(self) -> "StreamReader":
        return StreamReader(self)

    @torch.no_grad()
    def losses(self, ids: np.ndarray, state: Any, lengths: np.ndarray, scored: np.ndarray) -> tuple[np.ndarray, Any]:
        """See `Engine`."""
        tokens, (spans, places) = torch.from_numpy(ids).to(self.bias.device), np.nonzero(scored)
        vectors, state = self(self.embedding[tokens[:, :-1]], state, torch.from_numpy(lengths))
        vectors, targets = vectors[spans, places], tokens[spans, places + 1]
        # Filled in place: small results kept between the large logits would stop their memory from being reused.
        losses, count = vectors.new_empty(len(targets)), max(_MOST_LOGITS // self.shape.vocabulary, _LEAST_ROWS)
        for rows in (slice(start, start + count) for start in range(0, len(targets), count)):
            losses[rows] = nn.functional.cross_entropy(self.logits(vectors[rows]), targets[rows], reduction="none")
        return losses.cpu().numpy(), state


class StreamReader:
    """Reads tokens on the layers' streams, and scores the one that comes next."""

    def __init__(self, network: Network) -> None:
        threads = torch.get_num_threads()
        self.streams = [layer.stream(threads=threads) for layer in network.layers]  # type: ignore[operator]
        weights = (network.embedding, network.projection.weight, network.prior + network.bias)
        self.output, self.projection, self.bias = (weight.detach().cpu() for weight in weights)
        self.embedding = self.output.numpy()

    def logits_after(self, tokens: Sequence[int]) -> np.ndarray:
        for token in tokens:
            x = self.embedding[token : token + 1]
            for stream in self.streams:
                x = stream.step(x)
        # Not NumPy's products: its threads and the layers' would spin against each other, for milliseconds a token.
        return torch.addmv(self.bias, self.output, self.projection.mv(torch.from_numpy(x[0]))).numpy()
