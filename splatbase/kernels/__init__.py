"""What the Numba kernels of `render` and `loss` are written with: explicit vectors, and threads."""
