"""The Cortex-M0's kernels."""

from irc_compiler.passes.codegen.drivers.matmul import TiledMatMul


class Thumb1TiledMatMul(TiledMatMul):
    most_wide_rows = 1


KERNELS = (Thumb1TiledMatMul,)
