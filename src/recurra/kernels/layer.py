"""One layer's call, as every back end receives it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from recurra.cells.cell import Cell
from recurra.cells.program import StepProgram
from recurra.kernels.batch import Batch


class Scan(Protocol):
    """A cell compiled for a device. Its two functions run all directions of a layer whose scans are of its kind.

    States are (directions, batch, width); None stands for zeros.
    """

    program: StepProgram

    def run_forward(
        self, layer: "Layer", x: Tensor, initial: Sequence[Tensor | None], weights: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor], list[Tensor | None]]:
        """The output, the final state, and each direction's tape."""

    def run_backward(
        self,
        layer: "Layer",
        x: Tensor,
        weights: Sequence[Tensor],
        tapes: Sequence[Tensor | None],
        grads: Sequence[Tensor | None],
        wanted: Sequence[bool],
    ) -> list[Tensor | None]:
        """From the gradients of (output, *final state) to those of (x, *initial state, *weights) that are `wanted`."""


class Layer(NamedTuple):
    """A cell and its compiled scan for each direction. The weights of all directions travel as one flat list."""

    cells: Sequence[Cell]
    scans: Sequence[Any]  # each a Scan
    batch: Batch

    def by_direction(self, weights: Sequence[Tensor]) -> list[Sequence[Tensor]]:
        if len(self.scans) == 1:
            return [weights]
        first = len(self.scans[0].program.weight_grads)
        return [weights[:first], weights[first:]]
