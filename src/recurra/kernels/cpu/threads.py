"""Runs a compiled function on torch's own threads. A second pool would fight with torch's, which spins when idle."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

# torch's library links the OpenMP runtime; GNU's, LLVM's and Intel's for Unix all export this entry.
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
if _openmp_parallel is not None:
    _openmp_parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    _openmp_parallel.restype = None
_python_threads = ThreadPoolExecutor(os.cpu_count(), "recurra")
_process = os.getpid()


def available_threads() -> int:
    """A forked child has lost its parent's threads, and OpenMP would wait for them for ever."""
    return torch.get_num_threads() if os.getpid() == _process else 1


def launcher(address: int) -> Callable[[int, int], None]:
    """A function (argument, threads) that returns once every thread has run the code at `address`."""
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)

    def launch(argument: int, threads: int) -> None:
        if threads == 1 or os.getpid() != _process:
            function(argument)
        elif _openmp_parallel is not None:
            # Always the whole team: OpenMP ends the threads that a smaller one leaves out.
            _openmp_parallel(address, argument, 0, 0)
        else:
            helpers = [_python_threads.submit(function, argument) for _ in range(threads - 1)]
            try:
                function(argument)
            finally:
                for helper in helpers:
                    helper.result()

    return launch
