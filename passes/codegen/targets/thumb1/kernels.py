"""The Cortex-M0's kernels."""

from irc_compiler.passes.codegen.drivers.matmul import TiledMatMul
from irc_compiler.passes.codegen.drivers.portable.depthwise import PixelSums
from irc_compiler.passes.codegen.drivers.portable.unpack import Expansion
from irc_compiler.passes.codegen.native import Writers
from irc_compiler.passes.codegen.targets.thumb1.depthwise import (
    Thumb1Depthwise,
    Thumb1Int16Depthwise,
    pixel_sums,
)
from irc_compiler.passes.codegen.targets.thumb1.unpack import expansion


class Thumb1TiledMatMul(TiledMatMul):
    most_wide_rows = 1


KERNELS = (
    Thumb1Depthwise,
    Thumb1Int16Depthwise,
    Thumb1TiledMatMul,
)
ASSEMBLY: Writers = {Expansion: expansion, PixelSums: pixel_sums}
