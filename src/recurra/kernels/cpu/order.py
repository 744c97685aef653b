"""The order in which the CPU scan takes a batch's sequences."""

import numpy as np

from recurra.kernels.batch import Batch
from recurra.kernels.cpu.threads import available_threads


class Order:
    """`addresses` are those of the lengths, the order by length and each packed step's start; 0 where not needed."""

    def __init__(self, batch: Batch) -> None:
        self.rows, self.addresses = batch.size * batch.steps, (0, 0, 0)
        self.threads = available_threads()  # fixed now, so that the backward pass divides the work the same way
        if batch.batch_sizes is not None:
            lengths, starts = batch.packed_tables()
            self._tables = [lengths, np.arange(batch.size, dtype=np.int64), starts]
        elif batch.lengths is not None:
            lengths = batch.lengths.numpy().astype(np.int64)  # a copy: the caller may reuse theirs before backward
            batch.check_lengths(lengths)
            self._tables = [lengths, np.argsort(-lengths, kind="stable").astype(np.int64, copy=False)]
        else:
            return
        self.rows = int(lengths.sum())
        self.addresses = (*(table.ctypes.data for table in self._tables), 0)[:3]  # type: ignore[assignment]
