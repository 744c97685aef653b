"""How a call's sequences lie in its input tensor."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def in_cuda_graph(tensor: Tensor) -> bool:
    """Whether work on this tensor is being recorded now, to be run later."""
    return tensor.is_cuda and not torch.compiler.is_compiling() and torch.cuda.is_current_stream_capturing()


class Batch:
    """Padded input is (steps, batch, width) or (batch, steps, width); packed input is (rows, width).

    `resets` is shaped like the input without its last axis. `lengths` is (batch,) and `batch_sizes` (steps,).
    """

    layout: Any = None  # what the back end works out from the rest, once for all layers and both passes

    def __init__(
        self,
        x: Tensor,
        batch_first: bool = False,
        lengths: Tensor | None = None,
        batch_sizes: Tensor | None = None,
        resets: Tensor | None = None,
    ) -> None:
        self.batch_first, self.lengths, self.batch_sizes, self.resets = batch_first, lengths, batch_sizes, resets
        if batch_sizes is None:
            self.step_axis, self.sequence_axis = (1, 0) if batch_first else (0, 1)
            self.steps, self.size = x.shape[self.step_axis], x.shape[self.sequence_axis]
        else:
            self.step_axis = self.sequence_axis = 0
            self.steps, self.size = len(batch_sizes), int(batch_sizes[0])
            self._packed_rows = x.shape[0]

    def check_lengths(self, lengths: np.ndarray) -> None:
        if len(lengths) and not 0 <= lengths.min() <= lengths.max() <= self.steps:
            raise ValueError(
                f"lengths must be from 0 to the input's {self.steps} steps, got {lengths.min()} to {lengths.max()}."
            )

    def packed_tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Each packed sequence's length, and the row at which each step starts."""
        assert self.batch_sizes is not None
        sizes = self.batch_sizes.numpy().astype(np.int64)
        if sizes.sum() != self._packed_rows or sizes[-1] < 1 or (sizes[1:] > sizes[:-1]).any():
            raise ValueError("The PackedSequence's batch_sizes must not increase, and must add up to its rows.")
        return np.searchsorted(-sizes, -np.arange(self.size)).astype(np.int64), sizes.cumsum() - sizes
