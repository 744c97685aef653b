"""The scan on an NVIDIA GPU, printed as Triton kernels."""
