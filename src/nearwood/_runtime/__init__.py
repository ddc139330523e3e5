"""What the kernels stand on: compilation, vectors and threads. All low-level Numba use is here."""
