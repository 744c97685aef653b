"""What the environment variable RECURRA_BACKEND asks for."""

import os

# The Triton kernels, CUDA graphs and device="auto" have not run on a GPU. benchmarks/layers/gpu.py would clear them.
GPU_PATHS_BY_DEFAULT = False


def backend_setting() -> str:
    setting = os.environ.get("RECURRA_BACKEND") or "auto"
    if setting not in ("auto", "fused", "reference"):
        raise ValueError(f"RECURRA_BACKEND is {setting!r}; it must be auto, fused or reference.")
    return setting


def uses_gpu_paths() -> bool:
    return GPU_PATHS_BY_DEFAULT or backend_setting() == "fused"
