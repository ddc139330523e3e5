"""Turns kernels into machine code, with Numba and LLVM. An installed search never imports this package."""
