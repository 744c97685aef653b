"""One whole training step, in one process or shared among several."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from recurra.settings import uses_gpu_paths
from recurra.training.graphs import GraphedStep
from recurra.training.optimizer import Optimizer
from recurra.training.plan import Objective
from recurra.training.processes import Group, Processes

Step = Callable[[Any], tuple[Tensor, Tensor]]  # a batch to its loss and the norm of its gradient


@contextmanager
def training_step(
    network: nn.Module, objective: Objective, optimizer: Optimizer, processes: Processes
) -> Iterator[Step]:
    if not isinstance(processes, Group):
        local, device = LocalStep(objective, optimizer), optimizer.device
        is_graphed = device.type != "cpu" and objective.for_graph and uses_gpu_paths()
        yield GraphedStep(local, objective, device) if is_graphed else local
        return
    step = SharedStep(network, objective, optimizer, processes.for_gradients(optimizer.device))
    try:
        yield step
    finally:
        del step.parallel  # gloo can hang if the wrapper outlives its process group
        gc.collect()


def on_device(batch: Any, device: torch.device) -> Any:
    if device.type == "cpu":
        return batch
    return tree_map_only(Tensor, lambda tensor: tensor.to(device, non_blocking=True), batch)


class LocalStep:
    """Forward, backward and update, free of any wait for the device."""

    def __init__(self, objective: Objective, optimizer: Optimizer) -> None:
        self.objective, self.optimizer = objective, optimizer

    def __call__(self, batch: Any) -> tuple[Tensor, Tensor]:
        loss = self.objective.loss(on_device(batch, self.optimizer.device))
        loss.backward()
        loss = loss.detach()
        return loss, self.optimizer.step(loss)


class SharedStep:
    """The same with the loss and gradients averaged over the processes, so that all skip or take the same update."""

    def __init__(self, network: nn.Module, objective: Objective, optimizer: Optimizer, group: Any) -> None:
        self.optimizer, self.group = optimizer, group
        for tensor in network.state_dict().values():
            dist.broadcast(tensor, 0, group)
        # NCCL cannot reduce a sparse gradient, so these weights stay out of DistributedDataParallel.
        sparse = set(objective.sparse)
        self.sparse = [weight for weight in optimizer.weights if weight in sparse]
        self.loss = _Loss(objective, [weight for weight in optimizer.weights if weight not in sparse], optimizer.device)
        self.parallel = nn.parallel.DistributedDataParallel(
            self.loss, process_group=group, init_sync=False, find_unused_parameters=True
        )

    def __call__(self, batch: Any) -> tuple[Tensor, Tensor]:
        self.parallel(lambda: on_device(batch, self.optimizer.device)).backward()
        for weight in self.sparse:
            weight.grad = self._averaged(weight)
        loss, self.loss.carrier.grad = self.loss.carrier.grad, None
        assert loss is not None
        return loss, self.optimizer.step(loss)

    def _averaged(self, weight: Tensor) -> Tensor:
        """All processes' rows, end to end; the optimiser adds up those that repeat."""
        assert weight.grad is not None
        count, rows = dist.get_world_size(self.group), weight.grad._indices()[0]
        # One exchange of bytes carries both the rows' numbers and their gradients.
        own = torch.cat([rows[:, None].view(torch.uint8), (weight.grad._values() / count).view(torch.uint8)], 1)
        everyone = own.new_empty(count * len(own), own.shape[1])
        dist.all_gather(list(everyone.chunk(count)), own, self.group)
        rows, values = (part.contiguous() for part in everyone.tensor_split([rows.element_size()], 1))
        return torch.sparse_coo_tensor(
            rows.view(torch.int64).T, values.view(weight.dtype), weight.shape, check_invariants=False
        )


class _Loss(nn.Module):
    """The whole loss as a module's forward pass, since a loss may call any part of its network directly."""

    def __init__(self, objective: Objective, weights: list[Tensor], device: torch.device) -> None:
        super().__init__()
        self.objective, self.weights = objective, nn.ParameterList(weights)
        # Its gradient is the loss, which is thereby averaged with the other gradients.
        self.carrier = nn.Parameter(torch.zeros((), device=device))
        # A user's cell may leave weights unused. DistributedDataParallel warns if it looks for them and finds none.
        self.unused = nn.Parameter(torch.zeros((), device=device))

    def forward(self, batch: Callable[[], Any]) -> Tensor:
        """The batch comes in a function, or its tensors would be taken apart and moved."""
        loss = self.objective.loss(batch())
        return loss + self.carrier * loss.detach()
