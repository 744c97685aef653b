"""Large buffers that are used again: faulting in fresh pages can cost more than the scan that fills them."""

import math
import threading
import weakref
from collections import deque

import numpy as np
import torch
from torch import Tensor

_POOLED_FLOATS = 128 * 1024  # the allocator recycles smaller blocks by itself
_MOST_IDLE = 64  # blocks: enough for a deep stack's step, and a bound on what a freed list of outputs leaves here
LINE_FLOATS = 16
_TEMPLATE = torch.empty(0, dtype=torch.float32, device="cpu")
_lock = threading.Lock()
_idle: list[np.ndarray] = []
_returned: deque[np.ndarray] = deque(maxlen=_MOST_IDLE)  # filled by finalisers, which may run while the lock is held
_local = threading.local()


def empty(*shape: int) -> Tensor:
    """Like `torch.empty`. The memory comes back here when the tensor's storage dies."""
    size = math.prod(shape)
    if size < _POOLED_FLOATS:
        return _TEMPLATE.new_empty(shape)
    block = _take(size)
    loan = block[:size].reshape(shape)
    weakref.finalize(loan, _returned.append, block).atexit = False
    return torch.from_numpy(loan)


def _take(size: int) -> np.ndarray:
    with _lock:
        while _returned:
            _idle.append(_returned.popleft())
        del _idle[:-_MOST_IDLE]
        fitting = [index for index, block in enumerate(_idle) if size <= len(block) <= 2 * size]
        if fitting:
            return _idle.pop(min(reversed(fitting), key=lambda index: len(_idle[index])))
        # Before growing, give back as much as is asked for, so that idle blocks never add to the peak.
        freed = 0
        while _idle and freed < size:
            freed += len(_idle.pop(0))
    return _allocate(size)


def _allocate(size: int) -> np.ndarray:
    raw = np.empty(size + LINE_FLOATS, np.float32)  # NumPy asks the system for huge pages
    start = -(raw.ctypes.data // raw.itemsize) % LINE_FLOATS
    return raw[start : start + size]


def scratch(size: int) -> int:
    """The address of this thread's working space, good until it next asks."""
    if getattr(_local, "size", 0) < size:
        _local.block = _allocate(size)
        _local.size, _local.address = size, _local.block.ctypes.data
    return _local.address


def release_memory() -> None:
    """Give the idle buffers, and the calling thread's working space, back to the system."""
    with _lock:
        _idle.clear()
        _returned.clear()
    vars(_local).clear()
