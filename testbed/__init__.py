"""Shared by tests and benchmarks: synthetic workloads, and harnesses for real programs."""
