"""The host's kernels for floats and int16."""

from irc_compiler.passes.codegen.drivers.int16.products import Int16Convolution, Int16Dense
from irc_compiler.passes.codegen.targets.host.float_winograd import FloatWinograd
from irc_compiler.passes.codegen.targets.host.int16_depthwise import VectorInt16Depthwise
from irc_compiler.passes.codegen.targets.host.int16_products import VectorInt16Tile
from irc_compiler.passes.codegen.targets.host.sparse import FloatSparseDense

KERNELS = (
    Int16Convolution.using(VectorInt16Tile),
    Int16Dense.using(VectorInt16Tile),
    FloatWinograd,
    VectorInt16Depthwise,
    FloatSparseDense,
)
