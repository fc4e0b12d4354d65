"""Int8 kernels for any 32-bit core, with inner loops in assembly on cores that have only Thumb-1."""
