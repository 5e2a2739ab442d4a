"""Measures podrank beside its peers. Run `python -m benchmarks --help`."""
