"""Benchmarks, each beside its fastest peers. Run them with `make bench`."""
