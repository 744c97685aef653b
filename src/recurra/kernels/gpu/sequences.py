"""A batch's lengths and resets, as the kernels read them."""

import numpy as np
import torch
from torch import Tensor

from recurra.kernels.batch import Batch


class Sequences:
    """A sequence's step is in row `step * step_rows + sequence * sequence_rows`, or `starts[step] + sequence`."""

    def __init__(self, batch: Batch, device: torch.device) -> None:
        self.step_rows, self.sequence_rows = (1, batch.steps) if batch.batch_first else (batch.size, 1)
        self.lengths: Tensor | None = None
        self.starts: Tensor | None = None
        self._present: Tensor | None = None
        if batch.batch_sizes is not None:
            tables = _upload(np.concatenate(batch.packed_tables()), device)
            self.lengths, self.starts = tables[: batch.size], tables[batch.size :]
        elif batch.lengths is not None:
            if batch.lengths.is_cpu:
                batch.check_lengths(batch.lengths.numpy())
                self.lengths = _upload(batch.lengths.numpy(), device)
            else:  # copied, since the caller may reuse theirs before the backward pass
                self.lengths = batch.lengths.to(torch.int64, copy=True, memory_format=torch.contiguous_format)
        self.resets = None if batch.resets is None else batch.resets.to(device).contiguous().view(torch.uint8)
        self.is_padded = batch.lengths is not None
        self._batch_first, self._steps = batch.batch_first, batch.steps

    def real_rows(self) -> Tensor | None:
        """(rows, 1): which are not padding. None if all are real."""
        if self._present is None and self.is_padded and self.lengths is not None:
            times = torch.arange(self._steps, device=self.lengths.device)
            present = times < self.lengths[:, None] if self._batch_first else times[:, None] < self.lengths
            self._present = present.view(-1, 1)
        return self._present


def _upload(values: np.ndarray, device: torch.device) -> Tensor:
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise RuntimeError("A CUDA graph cannot read lengths from the CPU. Pass lengths= as a tensor on the GPU.")
    return torch.from_numpy(values.astype(np.int64)).to(device, non_blocking=True)
