"""What the environment variable RECURRA_BACKEND asks for."""

import os


def backend_setting() -> str:
    setting = os.environ.get("RECURRA_BACKEND") or "auto"
    if setting not in ("auto", "gpu", "fused", "reference"):
        raise ValueError(f"RECURRA_BACKEND is {setting!r}; it must be auto, gpu, fused or reference.")
    return setting


def uses_gpu_paths() -> bool:
    """The Triton kernels, CUDA graphs and a GPU for device="auto" have not run on a GPU, so "auto" leaves them off."""
    return backend_setting() in ("gpu", "fused")
