"""Measures bundles against their peers. Run `python -m benchmarks --help`."""
