"""A traced step: its forward and backward graphs, and the torch work on weights around them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from recurra.cells.graph import Node, Row


class UnfusableError(Exception):
    """The cell does something that no kernel covers. The message is a noun phrase that names it."""


@dataclass(frozen=True)
class Window:
    """A strided view of a source: a weight, a constant, a sum over the batch, or something computed from those."""

    source: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def of(self, sources: Sequence[Any]) -> Tensor:
        base = sources[self.source]
        if base.shape == self.shape and base.stride() == self.strides:
            return base
        return base.as_strided(self.shape, self.strides, base.storage_offset() + self.offset)


class WeightOperation(NamedTuple):
    """A torch call that involves no sequence, such as `softplus(self.rate)`: it runs once a scan, not once a step."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: tuple[int, ...]
    strides: tuple[tuple[int, ...], ...]  # of the results, as traced

    def run(self, sources: list[Any]) -> None:
        args, kwargs = tree_map_only(Window, lambda window: window.of(sources), (self.args, self.kwargs))
        with torch._C._DisableAutocast():  # the kernels read the results as float32
            values = tree_leaves(self.function(*args, **kwargs))
        for source, strides, value in zip(self.results, self.strides, values, strict=False):
            if value.stride() != strides:  # windows count on the traced layout, and a GPU may choose another
                value = value.new_empty_strided(value.shape, strides).copy_(value)
            sources[source] = value

    def on(self, device: torch.device) -> "WeightOperation":
        return self._replace(kwargs={**self.kwargs, "device": device}) if "device" in self.kwargs else self


class BatchSum(NamedTuple):
    """`left.T @ right` over every step of every sequence: the raw form of a weight's gradient."""

    source: int
    shape: tuple[int, ...]
    left: Row
    right: Row

    @property
    def is_plain(self) -> bool:
        """Whether it only adds up `right`, as for a bias."""
        return len(self.left) == 1 and self.left[0].width == 1 and self.left[0].equals(1)


@dataclass(frozen=True)
class StepProgram:
    """All that a back end needs to know of a cell. The weights are the first sources, in order."""

    input_width: int
    state_widths: tuple[int, ...]
    output: Row
    new_state: tuple[Row, ...]
    constants: tuple[Tensor | None, ...]  # one entry for each source after the weights
    before_scan: tuple[WeightOperation, ...]
    # The rest is empty in a program traced for inference.
    input_grad: Row
    state_grads: tuple[Row, ...]
    batch_sums: tuple[BatchSum, ...]
    after_backward: tuple[WeightOperation, ...]
    weight_grads: tuple[Window | None, ...]

    @property
    def forward_roots(self) -> list[Node]:
        return list(chain(self.output, *self.new_state))

    @property
    def gradient_roots(self) -> list[Node]:
        return list(chain(self.input_grad, *self.state_grads, *(total.left + total.right for total in self.batch_sums)))

    def on(self, device: torch.device) -> "StepProgram":
        """A trace runs on the CPU; this is the program for weights that lie elsewhere."""
        return replace(
            self,
            constants=tuple(None if constant is None else constant.to(device) for constant in self.constants),
            before_scan=tuple(operation.on(device) for operation in self.before_scan),
            after_backward=tuple(operation.on(device) for operation in self.after_backward),
        )

    def sources(self, weights: Sequence[Tensor]) -> list[Any]:
        sources = [weight.contiguous() for weight in weights] + list(self.constants)
        for operation in self.before_scan:
            operation.run(sources)
        return sources
