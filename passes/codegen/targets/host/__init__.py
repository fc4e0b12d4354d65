"""The host's kernels: generators over a table of vector instruction sets."""
