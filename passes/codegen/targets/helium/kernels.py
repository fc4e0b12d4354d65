"""Helium's kernels."""

from irc_compiler.passes.codegen.targets.helium.add import HeliumAdd
from irc_compiler.passes.codegen.targets.helium.convert import HeliumDequantize, HeliumQuantize, HeliumTable
from irc_compiler.passes.codegen.targets.helium.convolution import HeliumConvolution
from irc_compiler.passes.codegen.targets.helium.dense import HeliumDense
from irc_compiler.passes.codegen.targets.helium.depthwise import HeliumDepthwise
from irc_compiler.passes.codegen.targets.helium.pool import HeliumPool

KERNELS = (
    HeliumAdd,
    HeliumQuantize,
    HeliumDequantize,
    HeliumTable,
    HeliumConvolution,
    HeliumDense,
    HeliumDepthwise,
    HeliumPool,
)
