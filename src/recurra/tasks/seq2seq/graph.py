"""A sequence-to-sequence model's two graphs: the encoder, and one step of the decoder."""

import numpy as np
import torch
from torch import Tensor

from recurra.export.graphs import Function, States, detached_copy, ragged_lengths
from recurra.nn.attention import Memory
from recurra.tasks.exporting import Contents
from recurra.tasks.seq2seq.model import Seq2Seq
from recurra.tasks.seq2seq.network import Context, Seq2SeqNetwork


def contents(model: Seq2Seq) -> Contents:
    network = detached_copy(model._network)
    shape = network.shape
    states = States(network.first_states(torch.zeros(1, shape.hidden_size)))

    def encode(network: Seq2SeqNetwork, ids: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        context = network.encode(ids, lengths)
        return _named(context) | states.named(network.first_states(context.summary))

    def decode(network: Seq2SeqNetwork, tokens: Tensor, **inputs: Tensor) -> dict[str, Tensor]:
        layers = range(len(network.attention))
        memories = [Memory(inputs[f"keys{n}"], inputs[f"values{n}"], inputs["padding"]) for n in layers]
        context = Context(inputs["summary"], memories)
        features, after = network.decode(tokens.view(-1, 1), context, states.nested(inputs), None)
        return {"log_probabilities": network.logits(features[:, 0]).log_softmax(1), **states.named(after)}

    def sources(rng: np.random.Generator, batch: int, steps: int) -> dict[str, np.ndarray]:
        return {"ids": rng.integers(shape.tokens, size=(batch, steps)), "lengths": ragged_lengths(rng, batch, steps, 1)}

    def step(rng: np.random.Generator, batch: int, steps: int, beams: int) -> dict[str, np.ndarray]:
        context = network.encode(*map(torch.from_numpy, sources(rng, batch, steps).values()))
        inputs = {"tokens": rng.integers(shape.target_tokens, size=(batch, beams))}
        inputs |= {name: tensor.numpy() for name, tensor in _named(context).items()}
        return inputs | states.example(rng, batch * beams)

    return Contents(
        Function(network, decode, step, ["batch", "steps", "beams"]),
        encoder=Function(network, encode, sources, ["batch", "steps"]),
    )


def _named(context: Context) -> dict[str, Tensor]:
    named = {"summary": context.summary}
    for layer, memory in enumerate(context.memories):
        named |= {f"keys{layer}": memory.keys, f"values{layer}": memory.values, "padding": memory.padding}
    return named
