"""Convolutions and dense layers as matrix products: one driver, and the micro-kernels that targets bring."""
