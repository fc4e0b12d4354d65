"""Tuned float32 kernels for weighted sums, on every target."""
