"""The one place that decides which back end runs a call."""

import os
import threading
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor, bfloat16, float16, float32
from torch.autograd import forward_ad
from torch.nn import Parameter

from recurra.cells.cell import Cell
from recurra.cells.program import StepProgram, UnfusableError
from recurra.cells.trace import trace
from recurra.kernels.batch import Batch
from recurra.kernels.cpu.scan import CpuScan
from recurra.kernels.cpu.target import Target, current_target
from recurra.kernels.layer import Scan
from recurra.settings import backend_setting, uses_gpu_paths

_HAS_TRITON = find_spec("triton") is not None
_GPU_DTYPES = (float32, float16, bfloat16)
_compiling = threading.RLock()


class Backend(NamedTuple):
    """`name` is "fused", "torch" (torch.nn's own kernels, such as cuDNN) or "reference" (a loop over the cell)."""

    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


class GpuTarget(NamedTuple):
    device: torch.device
    dtype: torch.dtype


ON_CPU = Backend("fused", "float32 on the CPU")
ON_GPU = Backend("fused", "Triton kernels")


def choose_backend(tensors: Sequence[Tensor], batch: Batch, width: int, torch_can_run: Callable[[], bool]) -> Backend:
    """For a call on (x, *state, *weights) with a state this wide, supposing that its cell can be fused."""
    setting = backend_setting()
    if setting == "reference":
        return Backend("reference", "RECURRA_BACKEND=reference")
    if torch.jit.is_tracing() or torch.compiler.is_exporting():
        return Backend("torch" if torch_can_run() else "reference", "an exported graph holds only standard operators")
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return without_kernel("a torch.func transform or forward-mode differentiation")
    if not torch.compiler.is_compiling() and torch._C._len_torch_dispatch_stack():
        return without_kernel("a dispatch mode, which must see every operation", torch_can_run())
    for tensor in tensors:
        if type(tensor) is not Parameter and type(tensor) is not Tensor:
            return without_kernel(type(tensor).__name__, torch_can_run())
    if _is_for_triton(tensors[0], setting):
        return _choose_on_gpu(tensors, batch, width, torch_can_run())
    for tensor in tensors:
        if not tensor.is_cpu:
            return without_kernel(f"the {tensor.device.type} device", torch_can_run())
        if tensor.dtype is not float32 and tensor.is_floating_point():
            return without_kernel(str(tensor.dtype), torch_can_run())
    return ON_CPU


def _is_for_triton(x: Tensor, setting: str) -> bool:
    """Triton's interpreter, when it is switched on, takes CPU tensors."""
    return x.is_cuda or setting == "fused" and x.is_cpu and os.environ.get("TRITON_INTERPRET") == "1"


def _choose_on_gpu(tensors: Sequence[Tensor], batch: Batch, width: int, torch_can_run: bool) -> Backend:
    x = tensors[0]
    if not uses_gpu_paths():
        return Backend("torch" if torch_can_run else "reference", "the GPU kernels need RECURRA_BACKEND=gpu or fused")
    if not _HAS_TRITON:
        return without_kernel("a GPU without Triton installed", torch_can_run)
    if x.is_cuda and (torch.version.hip or torch.cuda.get_device_capability(x.device)[0] < 8):
        return without_kernel("a GPU other than NVIDIA's from Ampere on", torch_can_run)
    for tensor in tensors:
        if tensor.device != x.device:
            return without_kernel("tensors on different devices", torch_can_run)
        if tensor.is_floating_point() and tensor.dtype not in _GPU_DTYPES:
            return without_kernel(str(tensor.dtype), torch_can_run)
    if torch_can_run and backend_setting() != "fused" and cudnn_is_faster(batch, width, working_dtype(x)):
        return Backend("torch", "cuDNN is faster at this size")
    return ON_GPU


def cudnn_is_faster(batch: Batch, width: int, dtype: torch.dtype) -> bool:
    """cuDNN has a persistent kernel for dense, narrow layers outside bfloat16, and better matmuls for huge steps."""
    if batch.lengths is not None:  # it would need them packed, which no CUDA graph can do
        return False
    return batch.batch_sizes is None and width <= 128 and dtype is not bfloat16 or batch.size * width**2 >= 2**27


def working_dtype(x: Tensor) -> torch.dtype:
    """The precision of a GPU scan's matmuls and results."""
    return torch.get_autocast_dtype(x.device.type) if torch.is_autocast_enabled(x.device.type) else x.dtype


def target_for(x: Tensor, backend: Backend | None = None) -> Target | GpuTarget:
    is_gpu = backend is ON_GPU if backend else _is_for_triton(x, backend_setting())
    return GpuTarget(x.device, x.dtype) if is_gpu else current_target()


def without_kernel(cause: str, torch_can_run: bool = False) -> Backend:
    reason = f"no kernel covers {cause}"
    if backend_setting() == "fused":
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
    cells: Sequence[Cell],
    input_width: int,
    weights: Sequence[Sequence[Tensor]],
    wanted: tuple[bool, ...] | None,
    target: Target | GpuTarget,
) -> list[Any]:
    """A Scan for each direction. Raises UnfusableError."""
    scans, start = [], 1
    for cell, own in zip(cells, weights, strict=True):
        own_wanted = wanted and (wanted[0], *wanted[start : start + len(own)])
        start += len(own)
        # The kernels read weights by address, so a weight of another shape or type must never meet them.
        memo, key = cell.memo(), (input_width, own_wanted, target, *[(weight.shape, weight.dtype) for weight in own])
        if (scan := memo.get(key)) is None:
            with _compiling:
                try:
                    scan = memo[key] = _compile(trace(cell, input_width, own, own_wanted), target)
                except UnfusableError as error:
                    scan = memo[key] = str(error)
        if isinstance(scan, str):
            raise UnfusableError(scan)
        scans.append(scan)
    return scans


def _compile(program: StepProgram, target: Target | GpuTarget) -> Scan:
    if isinstance(target, Target):
        return CpuScan(program, target)
    from recurra.kernels.gpu.scan import GpuScan  # imports Triton

    return GpuScan(program, *target)
