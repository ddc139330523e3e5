"""Every module here is imported, and the groups it creates join the benchmarks."""
