"""Tuned kernels that several targets share. They walk rows, windows and padding."""
