"""Benchmarks of nearwood against its peers. Run `python -m benchmarks --help`."""
