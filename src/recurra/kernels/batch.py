"""How a call's sequences lie in its input tensor."""

import numpy as np
from torch import Tensor

from recurra.kernels.cpu.threads import available_threads


class Batch:
    """Padded input is (steps, batch, width) or (batch, steps, width); packed input is (rows, width).

    `resets` is shaped like the input without its last axis. `lengths` is (batch,) and `batch_sizes` (steps,).
    """

    rows: int
    threads: int
    addresses: tuple[int, int, int]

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
        self.is_indexed = False

    def check_lengths(self, lengths: np.ndarray) -> None:
        if len(lengths) and not 0 <= lengths.min() <= lengths.max() <= self.steps:
            raise ValueError(
                f"lengths must be from 0 to the input's {self.steps} steps, got {lengths.min()} to {lengths.max()}."
            )

    def index(self, x: Tensor) -> None:
        """Work out `rows`, and the `addresses` of the lengths, the order by length and each packed step's start."""
        self.is_indexed, self.rows, self.addresses = True, self.size * self.steps, (0, 0, 0)
        self.threads = available_threads()  # fixed now, so that the backward pass divides the work the same way
        if self.batch_sizes is not None:
            sizes = self.batch_sizes.numpy()
            order = np.arange(self.size)
            lengths = np.searchsorted(-sizes, -order)
            if sizes.sum() != len(x) or sizes[-1] < 1 or (sizes[1:] > sizes[:-1]).any():
                raise ValueError("The PackedSequence's batch_sizes must not increase, and must add up to its rows.")
            self._tables = [table.astype(np.int64) for table in (lengths, order, sizes.cumsum() - sizes)]
        elif self.lengths is not None:
            lengths = self.lengths.numpy().astype(np.int64)  # a copy: the caller may reuse theirs before backward
            self.check_lengths(lengths)
            self._tables = [lengths, np.argsort(-lengths, kind="stable").astype(np.int64, copy=False)]
        else:
            return
        self.rows = int(lengths.sum())
        self.addresses = (*(table.ctypes.data for table in self._tables), 0)[:3]  # type: ignore[assignment]
