"""All that a run of the loop must remember, and how it goes into a checkpoint and comes back."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from recurra.errors import InputError
from recurra.training.history import History
from recurra.training.optimizer import Optimizer
from recurra.training.seeds import generators_for


@dataclass
class Position:
    step: int = 0
    whole_epochs: int = 0
    steps_in_epoch: int = 0
    progress: float = 0.0  # the share of the schedule that is done
    rate: float = 0.0
    best_score: float = math.inf
    fruitless_checks: int = 0
    check_seconds: float = 0.0


class RunState:
    """`gathered` is what the caller collects at checks; `carried` is what this process's batches hand on."""

    def __init__(
        self, network: nn.Module, optimizer: Optimizer, history: History, gathered: dict, carried: dict
    ) -> None:
        self.network, self.optimizer, self.history = network, optimizer, history
        self.gathered, self.carried = gathered, carried
        self.at = Position()
        self.recent: list[tuple[Tensor, Tensor]] = []  # loss and gradient norm of each step since the last check
        self.best_weights: dict[str, Tensor] | None = None

    def weights(self) -> dict[str, Tensor]:
        """Frozen parameters, which may be large, are left out."""
        return {
            name: tensor.detach()
            for name, tensor in self.network.state_dict(keep_vars=True).items()
            if tensor.requires_grad or not isinstance(tensor, nn.Parameter)
        }

    def result(self) -> dict[str, Any]:
        """All that is needed of a finished run."""
        history = self.history.to_state()
        return {"step": self.at.step, "history": history, "gathered": self.gathered, "best": self.best_weights}

    def shared_part(self) -> dict[str, Any]:
        """What all processes have in common, of a run in progress."""
        return self.result() | {
            "at": vars(self.at),
            "weights": self.weights(),
            "optimizer": self.optimizer.tensors(),
            "recent": [torch.stack(values) for values in zip(*self.recent, strict=True)],
        }

    def own_part(self) -> dict[str, Any]:
        random = [generator.get_state() for generator in generators_for(self.optimizer.device)]
        return {"random": random, "carried": self.carried}

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up a `result` or a `shared_part`."""
        shapes = {name: tensor.shape for name, tensor in self.weights().items()}
        if shapes != {name: tensor.shape for name, tensor in saved.get("weights", saved["best"]).items()}:
            raise InputError("The checkpoint is of another network. Has the cell changed since it was written?")
        self.at.step, self.history = saved["step"], History.from_state(saved["history"])
        self.best_weights = saved["best"]
        self.gathered.update(saved["gathered"])
        if "at" in saved:
            self.at = Position(**saved["at"])
            self.network.load_state_dict(saved["weights"], strict=False)
            for tensor, value in zip(self.optimizer.tensors(), saved["optimizer"], strict=True):
                tensor.copy_(value)
            self.recent = list(zip(*(values.to(self.optimizer.device) for values in saved["recent"]), strict=True))

    def restore_own(self, saved: dict[str, Any]) -> None:
        # A run that moves between a GPU and the CPU has only the CPU's generator in common.
        for generator, state in zip(generators_for(self.optimizer.device), saved["random"], strict=False):
            generator.set_state(state)
        self.carried.update(tree_map_only(Tensor, lambda tensor: tensor.to(self.optimizer.device), saved["carried"]))
