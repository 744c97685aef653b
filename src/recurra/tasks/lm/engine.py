"""What scoring and generation need of a network."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np


class Reader(Protocol):
    def logits_after(self, tokens: Sequence[int]) -> np.ndarray:
        """Read these tokens after the earlier ones, and score the one that comes next. Shape (vocabulary,)."""


class Engine(Protocol):
    window_tokens: int  # the most that `losses` should be given

    def reader(self) -> Reader: ...

    def losses(self, ids: np.ndarray, state: Any, lengths: np.ndarray, scored: np.ndarray) -> tuple[np.ndarray, Any]:
        """The loss of each next token where `scored` (spans, steps) is true, and the state after `lengths` steps.

        `ids` is (spans, steps + 1). A `state` of None is zeros.
        """
