"""A classifier's graph: its networks, and the sum of all votes."""

import numpy as np
import torch
from torch import Tensor, nn

from recurra.export.graphs import Function, ragged_lengths
from recurra.tasks.classify.classifier import TextClassifier
from recurra.tasks.classify.tally import Tally
from recurra.tasks.exporting import Contents


def contents(classifier: TextClassifier) -> Contents:
    voters, labels = classifier._voters, classifier._labels
    shapes = [network.shape for network in voters.networks]
    evidence_size = max(shape.evidence_size for shape in shapes)

    def run(networks: nn.ModuleList, ids: Tensor, lengths: Tensor, evidence: Tensor, margins: Tensor) -> dict:
        votes = [
            network(ids, lengths, evidence if shape.evidence_size else None)
            for network, shape in zip(networks, shapes, strict=True)
        ]
        votes += [margins] * bool(voters.linear) + [torch.ones_like(votes[0])]
        return {"logits": torch.stack(votes, 2) @ torch.tensor(voters.factors, dtype=torch.float32)}

    def example(rng: np.random.Generator, batch: int, steps: int) -> dict[str, np.ndarray]:
        return {
            "ids": rng.integers(len(voters.pipeline.vocabulary), size=(batch, steps)),
            "lengths": ragged_lengths(rng, batch, steps),
            "evidence": rng.standard_normal((batch, steps, evidence_size), np.float32),
            "margins": rng.standard_normal((batch, labels.outputs), np.float32),
        }

    function = Function(nn.ModuleList(voters.networks), run, example, ["batch", "steps"])
    return Contents(function, Tally.to_state(voters)[1])
