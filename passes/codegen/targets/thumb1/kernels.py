"""The Cortex-M0's kernels."""

from collections.abc import Sequence

from irc_compiler.passes.codegen.drivers.int16.products import Int16Convolution, Int16Dense, Int16Tile
from irc_compiler.passes.codegen.drivers.matmul import TiledMatMul
from irc_compiler.passes.codegen.drivers.portable.dense import PortableDense
from irc_compiler.passes.codegen.drivers.portable.depthwise import PixelSums
from irc_compiler.passes.codegen.drivers.portable.kernels import PortableConv, PortableMatmul
from irc_compiler.passes.codegen.drivers.portable.unpack import Expansion
from irc_compiler.passes.codegen.drivers.tiling import TileShape
from irc_compiler.passes.codegen.native import Writers
from irc_compiler.passes.codegen.targets.thumb1.convolution import Thumb1PanelBytes
from irc_compiler.passes.codegen.targets.thumb1.dense import Thumb1VectorBytes
from irc_compiler.passes.codegen.targets.thumb1.depthwise import (
    Thumb1Depthwise,
    Thumb1Int16Depthwise,
    pixel_sums,
)
from irc_compiler.passes.codegen.targets.thumb1.unpack import expansion


class Thumb1TiledMatMul(TiledMatMul):
    most_wide_rows = 1


class Thumb1Int16Tile(Int16Tile):
    """Eight low registers hold no more."""

    name = "thumb1_i16"

    def tiles(self) -> Sequence[TileShape]:
        return [TileShape(1, min(self.group_channels, 2))]

    def best_unroll(self) -> int:
        return 4


KERNELS = (
    PortableConv.using(Thumb1PanelBytes),
    PortableMatmul.using(Thumb1PanelBytes),
    PortableDense.using(Thumb1VectorBytes),
    Int16Convolution.using(Thumb1Int16Tile),
    Int16Dense.using(Thumb1Int16Tile),
    Thumb1Depthwise,
    Thumb1Int16Depthwise,
    Thumb1TiledMatMul,
)
ASSEMBLY: Writers = {Expansion: expansion, PixelSums: pixel_sums}
