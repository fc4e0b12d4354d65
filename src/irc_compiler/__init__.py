"""A compiler for small neural networks."""
