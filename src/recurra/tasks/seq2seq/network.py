"""The encoder and the decoder.

No recurrence waits for attention: a layer scans the whole target, attention reads the source for all steps at once,
and the next layer scans the result. So training stays on the fused scan, and upper layers remember what was read.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from recurra.cells.state_shape import find_state_shape
from recurra.data.text.ragged import Ragged
from recurra.data.text.vocabulary import UNK
from recurra.nn import LSTM, Recurrent, recurrent_stack
from recurra.nn.attention import Attention, Memory
from recurra.nn.dense import linear
from recurra.nn.dropout import dropout
from recurra.nn.pooling import Pooling

_INITIAL_SPREAD = 0.3  # of an embedding as the layers see it


@dataclass(frozen=True)
class Shape:
    tokens: int  # of both sides; the targets' come first
    target_tokens: int
    hidden_size: int
    num_layers: int
    attention: bool


class Noise(NamedTuple):
    """The shares of units, of source tokens and of target tokens that a step drops. A CUDA graph takes tensors."""

    units: float | Tensor = 0.0
    sources: float | Tensor = 0.0
    targets: float | Tensor = 0.0


NO_NOISE = Noise()


class Context(NamedTuple):
    """What the decoder knows of a batch of sources."""

    summary: Tensor  # (batch, width), from the encoder's last states
    memories: list[Memory]  # one for each decoder layer; none without attention


class Seq2SeqNetwork(nn.Module):
    """Each part reads a normalised copy of a running sum and adds to it. One table embeds and scores the tokens."""

    def __init__(self, shape: Shape, cell: Any) -> None:
        super().__init__()
        self.shape, width, layers = shape, shape.hidden_size, range(shape.num_layers)
        self.embedding = nn.Parameter(torch.randn(shape.tokens, width) * _INITIAL_SPREAD / math.sqrt(width))
        self.encoder = nn.ModuleList(recurrent_stack(cell, width, -(-width // 2), bidirectional=True) for _ in layers)
        self.last_states = Pooling("last", width, bidirectional=True)
        self.bridge = nn.Linear(2 * -(-width // 2), width)
        self.decoder = nn.ModuleList(recurrent_stack(cell, width, width) for _ in layers)
        self.attention = nn.ModuleList(Attention(width, math.gcd(width, 4)) for _ in layers if shape.attention)
        self.readout = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.final_norm = nn.LayerNorm(width)
        self.output_bias = nn.Parameter(torch.zeros(shape.target_tokens))
        first = self.decoder[0]
        self._state_shape = find_state_shape(first.cell, width) if isinstance(first, Recurrent) else None

    def encode(self, sources: Tensor, lengths: Tensor, noise: Noise = NO_NOISE) -> Context:
        """sources (batch, steps) of ids; lengths (batch,), each at least 1."""
        x = self._embed(sources, noise.sources, noise.units)
        for layer in self.encoder:
            states, _ = layer(_normalised(x), lengths=lengths)
            x = x + dropout(states[..., : x.shape[2]], noise.units)
        summary = self.bridge(dropout(self.last_states(states, lengths), noise.units)).float().tanh()
        x = _normalised(x)
        return Context(summary, [cast(Attention, attention).remember(x, lengths) for attention in self.attention])

    def first_states(self, summary: Tensor) -> list[Any]:
        """Each decoder layer's state before the first token. The batch axis of every entry is the last but one."""
        if self._state_shape is None:
            state: Any = (summary[None], summary[None]) if isinstance(self.decoder[0], LSTM) else summary[None]
        else:
            widths, is_tensor = self._state_shape
            state = summary if is_tensor else (summary, *(summary.new_zeros(len(summary), w) for w in widths[1:]))
        return [state] * len(self.decoder)

    def decode(
        self, tokens: Tensor, context: Context, states: list[Any], lengths: Tensor | None, noise: Noise = NO_NOISE
    ) -> tuple[Tensor, list[Any]]:
        """tokens (rows, steps) -> features (rows, steps, width) and new states. Each source has equally many rows."""
        by_source = (len(context.summary), -1, self.shape.hidden_size)
        x = self._embed(tokens, noise.targets, noise.units)
        x = (x.view(by_source) + context.summary[:, None]).view(x.shape)
        new_states = []
        for index, layer in enumerate(self.decoder):
            outputs, state = layer(_normalised(x), states[index], lengths=lengths)
            new_states.append(state)
            x = x + dropout(outputs, noise.units)
            if self.attention:
                read = self.attention[index](_normalised(x).view(by_source), context.memories[index])
                x = x + dropout(read.view(x.shape), noise.units)
        return x, new_states

    def logits(self, features: Tensor, noise: Noise = NO_NOISE) -> Tensor:
        """(rows, width) -> (rows, target tokens)"""
        x = self.final_norm(features + dropout(self.readout(_normalised(features)), noise.units))
        product: Any = nn.functional.linear if torch.is_autocast_enabled("cpu") else linear
        return product(x, self.embedding[: self.shape.target_tokens], self.output_bias)

    def decoding(self, sources: Ragged) -> "TensorDecoding":
        return TensorDecoding(self, sources)

    def _embed(self, ids: Tensor, unknown_share: float | Tensor, dropped_share: float | Tensor) -> Tensor:
        if isinstance(unknown_share, Tensor) or unknown_share:
            ids = ids.masked_fill(torch.rand(ids.shape, device=ids.device) < unknown_share, UNK)
        vectors = self.embedding.index_select(0, ids.flatten()).unflatten(0, ids.shape)
        return dropout(vectors * math.sqrt(self.shape.hidden_size), dropped_share)


class TensorDecoding:
    """The search's `Decoding`, on the network's device."""

    @torch.no_grad()
    def __init__(self, network: Seq2SeqNetwork, sources: Ragged) -> None:
        self.network = network
        self.context = network.encode(self._tensor(sources.padded()), torch.from_numpy(sources.lengths))
        self.states = network.first_states(self.context.summary)

    @torch.no_grad()
    def step(self, tokens: np.ndarray, wanted: np.ndarray) -> Tensor:
        features, self.states = self.network.decode(self._tensor(tokens).view(-1, 1), self.context, self.states, None)
        return self.network.logits(features[rounded_up(self._tensor(wanted)), 0])[: len(wanted)].log_softmax(1)

    def largest(self, chances: Tensor, count: int) -> tuple[np.ndarray, np.ndarray]:
        values, columns = chances.topk(count)
        return values.cpu().numpy(), columns.cpu().numpy()

    def keep(self, sources: np.ndarray | None, beams: np.ndarray) -> None:
        if sources is not None:
            self.context = _select(self.context, 0, self._tensor(sources))
        self.states = _select(self.states, -2, self._tensor(beams))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.network.embedding.device)


def _select(tensors: Any, axis: int, indices: Tensor) -> Any:
    return tree_map(lambda tensor: tensor.index_select(axis, indices), tensors)


def rounded_up(ids: Tensor) -> Tensor:
    """With zeros added to the last axis, up to one of a few sizes: oneDNN builds and keeps a kernel for each shape."""
    size = ids.shape[-1]
    return nn.functional.pad(ids, (0, -size % (1 << max(size.bit_length() - 4, 1))))


def _normalised(x: Tensor) -> Tensor:
    """With no gain or bias, which the linear map that follows would absorb."""
    return nn.functional.layer_norm(x, x.shape[-1:])
