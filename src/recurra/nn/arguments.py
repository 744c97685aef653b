"""Checks a layer call's arguments, and brings its three kinds of input to one form and back."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from recurra.kernels.batch import Batch, in_cuda_graph

Input = Tensor | PackedSequence
Lengths = Tensor | Sequence[int] | None


class Arguments:
    """`x` is the input's values, with a batch axis; `batch` says how its sequences lie."""

    def __init__(self, name: str, input: Input, batch_first: bool, lengths: Lengths, resets: Input | None) -> None:
        self.packed: PackedSequence | None = None
        self.is_batched = True
        if isinstance(input, PackedSequence):
            if lengths is not None:
                raise ValueError(f"{name}: a PackedSequence has its own lengths; do not pass lengths= with it.")
            if input.data.dim() != 2:
                raise RuntimeError(f"input must have 2 dimensions, got {input.data.dim()}")
            self.packed, x = input, input.data
        elif input.dim() not in (2, 3):
            raise ValueError(f"{name}: Expected input to be 2D or 3D, got {input.dim()}D instead")
        else:
            self.is_batched, x = input.dim() == 3, input
        mask = None if resets is None else _checked_resets(resets, x)
        if not self.is_batched:
            x, mask, batch_first = x.unsqueeze(1), None if mask is None else mask.unsqueeze(1), False
        self.x = x
        self.batch = Batch(x, batch_first, None, None if self.packed is None else self.packed.batch_sizes, mask)
        if lengths is not None:
            self.batch.lengths = _checked_lengths(lengths, self.batch)
        elif self.batch.steps == 0:
            raise RuntimeError("Expected sequence length to be larger than 0 in RNN")

    def state_in(self, entry: Tensor, shape: tuple[int, ...], label: str) -> Tensor:
        """`shape` is the entry's, less the batch axis, which comes second to last."""
        expected = (*shape[:-1], self.batch.size, shape[-1]) if self.is_batched else shape
        if entry.shape != expected:
            raise RuntimeError(f"Expected {label} size {expected}, got {list(entry.shape)}")
        entry = entry if self.is_batched else entry.unsqueeze(-2)
        entry = entry if len(shape) == 2 else entry.unsqueeze(0)
        order = None if self.packed is None else self.packed.sorted_indices
        return entry if order is None else entry.index_select(1, order)

    def state_out(self, entry: Tensor) -> Tensor:
        if not self.is_batched:
            return entry.squeeze(1)
        order = None if self.packed is None else self.packed.unsorted_indices
        return entry if order is None else entry.index_select(1, order)

    def output(self, values: Tensor) -> Any:
        if self.packed is not None:
            return PackedSequence(
                values, self.packed.batch_sizes, self.packed.sorted_indices, self.packed.unsorted_indices
            )
        return values if self.is_batched else values.squeeze(1)


def _checked_resets(resets: Input, x: Tensor) -> Tensor:
    mask = resets.data if isinstance(resets, PackedSequence) else torch.as_tensor(resets, device=x.device)
    if mask.dtype != torch.bool or mask.shape != x.shape[:-1]:
        raise ValueError(
            f"resets must be bool of shape {tuple(x.shape[:-1])}, got {mask.dtype} of shape {tuple(mask.shape)}."
        )
    return mask


def _checked_lengths(given: Tensor | Sequence[int], batch: Batch) -> Tensor:
    is_captured = isinstance(given, Tensor) and in_cuda_graph(given)  # where reading them is not allowed
    lengths = torch.atleast_1d(torch.as_tensor(given, device=None if is_captured else "cpu"))
    if lengths.shape != (batch.size,):
        raise ValueError(
            f"lengths must have one entry for each of {batch.size} sequences, got shape {tuple(lengths.shape)}."
        )
    if batch.size and (lengths.is_floating_point() or lengths.dtype == torch.bool):
        raise ValueError(f"lengths must be integers, got {lengths.dtype}.")
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()
    if not (is_captured or is_traced):
        batch.check_lengths(lengths.numpy())
    return lengths
