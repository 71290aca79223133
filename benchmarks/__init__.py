"""Benchmarks, and the baseline that they compare with."""
