"""What one of the classifier's networks is trained on."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recurra.data.text.ragged import training_batches
from recurra.tasks.classify.examples import Examples
from recurra.tasks.classify.network import ClassifierNetwork
from recurra.tasks.classify.recipe import NetworkPlan
from recurra.tasks.classify.voters import Encoded, Voters
from recurra.training import Objective, Processes


def objective_for(
    network: ClassifierNetwork,
    voters: Voters,
    examples: Examples,
    texts: Encoded,
    plan: NetworkPlan,
    processes: Processes,
) -> Objective:
    device = network.output.weight.device
    targets, weights = (torch.from_numpy(array).to(device) for array in (examples.targets, examples.weights))

    def batches(rng: np.random.Generator) -> Iterator[np.ndarray]:
        for batch in training_batches(texts.ids.lengths[examples.train], plan.batch_size, rng):
            yield examples.train[processes.share(batch)]

    def log_loss(logits: Tensor, rows: np.ndarray) -> Tensor:
        if examples.labels.exclusive:
            return functional.cross_entropy(logits, targets[rows] * weights[rows])
        return functional.binary_cross_entropy_with_logits(logits, targets[rows], weights[rows]) * logits.shape[1]

    def loss(rows: np.ndarray) -> Tensor:
        return log_loss(voters.run(network, texts, rows, examples.contributions[rows]), rows)

    def validate() -> float:
        logits = torch.from_numpy(voters.network_logits(network, texts, examples.held))
        return float(log_loss(logits.to(device), examples.held))

    rate_scales = {"embedding.": plan.embedding_rate}
    return Objective(batches, loss, validate if len(examples.held) else None, rate_scales=rate_scales)
