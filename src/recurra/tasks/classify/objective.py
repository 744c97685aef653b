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
from recurra.training import Objective, Processes, to_bucket

Batch = tuple[list[Tensor], list[Tensor]]  # the network's arguments; the targets and their weights


def objective_for(
    network: ClassifierNetwork,
    voters: Voters,
    examples: Examples,
    texts: Encoded,
    plan: NetworkPlan,
    processes: Processes,
) -> Objective:
    def answers(rows: np.ndarray) -> list[Tensor]:
        return [torch.from_numpy(array[rows]) for array in (examples.targets, examples.weights)]

    def batches(rng: np.random.Generator) -> Iterator[Batch]:
        for batch in training_batches(texts.ids.lengths[examples.train], plan.batch_size, rng):
            rows = examples.train[processes.share(batch)]
            yield voters.inputs(network, texts, rows, examples.contributions[rows]), answers(rows)

    def log_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        if examples.labels.exclusive:
            return functional.cross_entropy(logits, targets * weights)
        return functional.binary_cross_entropy_with_logits(logits, targets, weights) * logits.shape[1]

    def validate() -> float:
        logits = torch.from_numpy(voters.network_logits(network, texts, examples.held))
        return float(log_loss(logits, *answers(examples.held)))

    return Objective(
        batches,
        lambda batch: log_loss(network(*batch[0]), *batch[1]),
        validate if len(examples.held) else None,
        rate_scales={"embedding.": plan.embedding_rate},
        for_graph=_in_buckets,
    )


def _in_buckets(batch: Batch) -> Batch:
    (ids, lengths, *evidence), answers = batch
    return [to_bucket(ids, 1), lengths, *(to_bucket(each, 1) for each in evidence)], answers
