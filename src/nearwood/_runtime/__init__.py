"""What kernels are written with, the loading of their machine code, and the use of threads and files."""
