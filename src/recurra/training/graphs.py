"""A whole training step as a CUDA graph: one launch in place of hundreds, which is all that a small network costs."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from recurra.training.plan import Objective

T = TypeVar("T")
_MOST_GRAPHS = 64
_LEAST_BUCKET = 16


def to_bucket(tensor: Tensor, *axes: int) -> Tensor:
    """With zeros added along these axes up to a power of two, so that a few graphs serve all batches."""
    padding = [0] * 2 * tensor.dim()
    for axis in axes:
        size = tensor.shape[axis]
        padding[2 * (tensor.dim() - axis) - 1] = max(1 << (size - 1).bit_length(), _LEAST_BUCKET) - size
    return torch.nn.functional.pad(tensor, padding)


class CudaGraphs:
    """Graphs that never run at once, and so share their memory."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream, self._pool = device, torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def warm_up(self, work: Callable[[], T]) -> T:
        """Run it on the stream that will capture it: cuBLAS and autograd set themselves up for each stream."""
        usual = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            result = work()
        usual.wait_stream(self._stream)
        return result

    def capture(self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        """Record it without running it. Each call of the function returned runs it, and refills its result."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self._device), torch.cuda.graph(graph, self._pool, self._stream):
            result = work()
        return graph.replay, result


@dataclass
class _Graph:
    inputs: list[Any]
    replay: Callable[[], None] | None = None
    results: Any = None


class GraphedStep:
    """The first batch of each shape runs as usual, which compiles the kernels. The second is captured."""

    def __init__(
        self, step: Callable[[Any], tuple[Tensor, Tensor]], objective: Objective, device: torch.device
    ) -> None:
        assert objective.for_graph
        self._step, self._for_graph, self._carried = step, objective.for_graph, objective.carried
        self._device, self._cuda = device, CudaGraphs(device)
        self._graphs: dict[Hashable, _Graph] = {}

    def __call__(self, batch: Any) -> tuple[Tensor, Tensor]:
        leaves, structure = tree_flatten((self._for_graph(batch), self._state()))
        key = (structure, *[(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves])
        is_new = key not in self._graphs
        if is_new and len(self._graphs) >= _MOST_GRAPHS:
            return self._step(batch)
        if is_new:
            self._graphs[key] = _Graph(tree_map_only(Tensor, self._buffer_for, leaves))
        graph = self._graphs[key]
        for buffer, leaf in zip(graph.inputs, leaves, strict=True):
            if isinstance(leaf, Tensor):
                buffer.copy_(leaf, non_blocking=True)

        def work() -> tuple[Tensor, Tensor, dict[str, Any]]:
            own_batch, state = tree_unflatten(graph.inputs, structure)
            self._carried.update(state)
            return *self._step(own_batch), self._state()

        if not is_new and graph.replay is None:
            graph.replay, graph.results = self._cuda.capture(work)
        if graph.replay:
            graph.replay()
        # Copies, since the next replay of any graph may overwrite the results.
        loss, norm, state = tree_map_only(Tensor, Tensor.clone, self._cuda.warm_up(work) if is_new else graph.results)
        self._carried.update(state)
        return loss, norm

    def _state(self) -> dict[str, Any]:
        """What the loss hands to the next batch. A count is for `batches`, which no graph holds."""
        state = {name: value for name, value in self._carried.items() if not isinstance(value, int)}
        return tree_map_only(Tensor, Tensor.detach, state)

    def _buffer_for(self, tensor: Tensor) -> Tensor:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=self._device)
