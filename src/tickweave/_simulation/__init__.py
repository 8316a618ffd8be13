"""Generated feeds, for the demo, the tests and the benchmarks."""
