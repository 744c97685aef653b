"""What a scan needs of a cell, whether built in or a user's module."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from torch import Tensor

State = tuple[Tensor, ...]
# (x (batch, input), state) -> (outputs, new state); the outputs are laid side by side in the scan's result.
# State entries past the end of the new state, such as a dropout mask, stay fixed for the whole sequence.
Step = Callable[[Tensor, State], tuple[State, State]]


class Cell(ABC):
    state_widths: tuple[int, ...]
    carried_widths: tuple[int, ...]
    output_names: tuple[str, ...]
    output_widths: tuple[int, ...]
    output_width: int
    # Whether the equations may be anything, so that a trace must be checked before it is trusted.
    is_foreign: bool

    @abstractmethod
    def bind(self, weights: Sequence[Tensor]) -> Step:
        """The step as a function, on these weights."""

    @abstractmethod
    def memo(self) -> dict[Hashable, Any]:
        """Where back ends keep what they compiled. It is another dict whenever the step may have changed."""

    @abstractmethod
    def token(self) -> list[int]:
        """Numbers from which the class's `from_token` finds the cell again, on the far side of `torch.compile`."""
