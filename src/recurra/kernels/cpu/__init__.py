"""The fused scan on a CPU: a Numba driver over vector kernels that are printed for each cell and processor."""
