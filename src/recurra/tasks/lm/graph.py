"""A language model's graph: tokens and a state in, the next token's log-probabilities and the new state out."""

import numpy as np
import torch
from torch import Tensor

from recurra.export.graphs import Function, States, detached_copy, ragged_lengths
from recurra.tasks.exporting import Contents
from recurra.tasks.lm.model import LanguageModel
from recurra.tasks.lm.network import Network


def contents(model: LanguageModel) -> Contents:
    network = detached_copy(model.network_)
    states = States(network(torch.zeros(1, 1, network.shape.embedding))[1])

    def run(network: Network, ids: Tensor, lengths: Tensor, **state: Tensor) -> dict[str, Tensor]:
        vectors, after = network(network.embedding[ids], states.nested(state), lengths)
        return {"log_probabilities": network.logits(vectors).log_softmax(2), **states.named(after)}

    def example(rng: np.random.Generator, batch: int, steps: int) -> dict[str, np.ndarray]:
        ids = rng.integers(network.shape.vocabulary, size=(batch, steps))
        return {"ids": ids, "lengths": ragged_lengths(rng, batch, steps), **states.example(rng, batch)}

    return Contents(Function(network, run, example, ["batch", "steps"]))
