"""What to minimise, how, and for how long."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Objective:
    """A task's side of training.

    `batches` yields one epoch, drawing all its randomness from the generator, which the seed and the epoch fix.
    `validate` scores the network on held-out data, lower being better; `metric` names that score.
    `rate_scales` multiplies the learning rate of the parameters whose names start with each key.
    `carried` holds whatever one batch hands on to the next, as tensors and plain values, so that checkpoints keep it.
    `sparse` lists the tables that get sparse gradients. In a step, every process looks up equally many of their rows.
    `for_graph` pads a batch to one of a few shapes, and vouches that `loss` can be replayed as a CUDA graph: it reads
    only the batch's tensors, which the step has moved to the device, and never waits for a result.

    Among several processes, each draws the same batches and yields its own share of them (`Processes.share`). The
    mean of their losses must be the loss of the whole batch.
    """

    batches: Callable[[np.random.Generator], Iterable[Any]]
    loss: Callable[[Any], Tensor]
    validate: Callable[[], float] | None = None
    metric: str = "loss"
    rate_scales: Mapping[str, float] = field(default_factory=dict)
    carried: dict[str, Any] = field(default_factory=dict)
    sparse: Sequence[Tensor] = ()
    for_graph: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Optimization:
    optimizer: str = "adamw"
    learning_rate: float = 3e-3
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.99)
    momentum: float = 0.0
    schedule: str = "one_cycle"
    warmup: float = 0.1
    clip_norm: float | None = 1.0
    clip_value: float | None = None

    def rate_at(self, progress: float) -> float:
        """The learning rate once a share `progress` of training is done."""
        if self.schedule == "constant":
            return self.learning_rate
        if progress < self.warmup:
            return self.learning_rate * (0.04 + 0.96 * progress / self.warmup)
        left = (1 - progress) / (1 - self.warmup)
        return self.learning_rate * (left if self.schedule == "linear" else math.sin(left * math.pi / 2) ** 2)


@dataclass(frozen=True)
class Budget:
    """Training ends with the epochs or the time limit, whichever comes first, or after `patience` fruitless checks."""

    epochs: int | None
    steps_per_epoch: int
    patience: int | None = None
    time_limit: float | None = None
    checks_per_epoch: int = 1

    def __post_init__(self) -> None:
        if self.epochs is None and self.time_limit is None:
            raise ValueError("A budget needs epochs or a time limit")

    def is_check(self, steps_in_epoch: int) -> bool:
        """Whether a check falls due after this many steps of an epoch."""
        return steps_in_epoch * self.checks_per_epoch % self.steps_per_epoch < self.checks_per_epoch
