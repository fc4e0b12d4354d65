"""Kernels for the gradients of convolutions, and for updating what learns."""
