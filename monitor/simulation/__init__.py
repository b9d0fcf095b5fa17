"""Fake providers and a fake model, for the demo, tests and benchmarks."""
