"""The one place that decides which back end runs a call."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, float32
from torch.autograd import forward_ad
from torch.nn import Parameter

from recurra.cells.cell import Cell
from recurra.cells.program import UnfusableError
from recurra.cells.trace import trace
from recurra.kernels.cpu.scan import CpuScan
from recurra.kernels.cpu.target import current_target

_compiling = threading.RLock()


class Backend(NamedTuple):
    """`name` is "fused", "torch" (torch.nn's own kernels, such as cuDNN) or "reference" (a loop over the cell)."""

    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


FUSED = Backend("fused", "float32 on the CPU")


def choose_backend(tensors: Sequence[Tensor], torch_can_run: Callable[[], bool]) -> Backend:
    """For a call on these inputs, states and weights, supposing that its cell can be fused."""
    setting = os.environ.get("RECURRA_BACKEND") or "auto"
    if setting == "reference":
        return Backend("reference", "RECURRA_BACKEND=reference")
    if setting not in ("auto", "fused"):
        raise ValueError(f"RECURRA_BACKEND is {setting!r}; it must be auto, fused or reference.")
    if torch.jit.is_tracing() or torch.compiler.is_exporting():
        return Backend("torch" if torch_can_run() else "reference", "an exported graph holds only standard operators")
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return without_kernel("a torch.func transform or forward-mode differentiation")
    if not torch.compiler.is_compiling() and torch._C._len_torch_dispatch_stack():
        return without_kernel("a dispatch mode, which must see every operation", torch_can_run())
    for tensor in tensors:
        if not tensor.is_cpu:
            return without_kernel(f"the {tensor.device.type} device", torch_can_run())
        if tensor.dtype is not float32 and tensor.is_floating_point():
            return without_kernel(str(tensor.dtype), torch_can_run())
        if type(tensor) is not Parameter and type(tensor) is not Tensor:
            return without_kernel(type(tensor).__name__, torch_can_run())
    return FUSED


def without_kernel(cause: str, torch_can_run: bool = False) -> Backend:
    reason = f"no kernel covers {cause}"
    if os.environ.get("RECURRA_BACKEND") == "fused":
        raise RuntimeError(f"RECURRA_BACKEND=fused, but {reason}.")
    return Backend("torch" if torch_can_run else "reference", reason)


def gradients_wanted(x: Tensor, initial: Sequence[Tensor | None], weights: Sequence[Tensor]) -> tuple[bool, ...] | None:
    """Which of (x, *weights) need a gradient; None if there will be no backward pass."""
    if torch.is_grad_enabled():
        wanted = (x.requires_grad, *[weight.requires_grad for weight in weights])
        if True in wanted or any(entry is not None and entry.requires_grad for entry in initial):
            return wanted
    return None


def compiled_scans(
    cells: Sequence[Cell], input_width: int, weights: Sequence[Sequence[Tensor]], wanted: tuple[bool, ...] | None
) -> list[CpuScan]:
    """A scan for each direction. Raises UnfusableError."""
    scans, target, start = [], current_target(), 1
    for cell, own in zip(cells, weights, strict=True):
        own_wanted = wanted and (wanted[0], *wanted[start : start + len(own)])
        start += len(own)
        # The kernels read weights by address, so a weight of another shape or type must never meet them.
        memo, key = cell.memo(), (input_width, own_wanted, target, *[(weight.shape, weight.dtype) for weight in own])
        if (scan := memo.get(key)) is None:
            with _compiling:
                try:
                    scan = memo[key] = CpuScan(trace(cell, input_width, own, own_wanted), target)
                except UnfusableError as error:
                    scan = memo[key] = str(error)
        if isinstance(scan, str):
            raise UnfusableError(scan)
        scans.append(scan)
    return scans
