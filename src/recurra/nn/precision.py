"""Matrix products in bfloat16, on the CPUs where that is several times faster."""

import torch


def has_fast_bfloat16() -> bool:
    """Other CPUs emulate bfloat16, far more slowly than they run float32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def fast_matmuls(device: torch.device) -> torch.autocast:
    """A context for a training step's forward pass. Weights and the recurrent scans stay in float32."""
    return torch.autocast("cpu", torch.bfloat16, enabled=device.type == "cpu" and has_fast_bfloat16())
