"""What the Numba kernels of `render`, `loss` and stereo are written with: explicit vectors, and threads."""
