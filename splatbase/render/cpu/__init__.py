"""The CPU back end: Numba kernels for projection, tile lists and blending, and their gradients."""
