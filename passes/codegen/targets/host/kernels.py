"""The host's kernels."""

from irc_compiler.passes.codegen.drivers.int16.products import Int16Convolution, Int16Dense
from irc_compiler.passes.codegen.drivers.transposed import PhasedConvTranspose
from irc_compiler.passes.codegen.plain.rowwise import CumSumKernel
from irc_compiler.passes.codegen.targets.host.add import VectorAdd
from irc_compiler.passes.codegen.targets.host.convolution import VectorConvolution, VectorDense
from irc_compiler.passes.codegen.targets.host.depthwise import VectorDepthwise
from irc_compiler.passes.codegen.targets.host.dot import VectorDot
from irc_compiler.passes.codegen.targets.host.float_winograd import FloatWinograd
from irc_compiler.passes.codegen.targets.host.int8_winograd import VectorWinograd
from irc_compiler.passes.codegen.targets.host.int16_depthwise import VectorInt16Depthwise
from irc_compiler.passes.codegen.targets.host.int16_products import VectorInt16Tile
from irc_compiler.passes.codegen.targets.host.pool import VectorAveragePool, VectorMaxPool
from irc_compiler.passes.codegen.targets.host.sparse import FloatSparseDense


class DoubleCumSum(CumSumKernel):
    sums_in_doubles = True  # which the host adds as fast as floats


class HostConvTranspose(PhasedConvTranspose):
    whole_phases = True


KERNELS = (
    HostConvTranspose,
    Int16Convolution.using(VectorInt16Tile),
    Int16Dense.using(VectorInt16Tile),
    DoubleCumSum,
    VectorAdd,
    VectorDot,
    FloatWinograd,
    VectorConvolution,
    VectorDepthwise,
    VectorDense,
    VectorInt16Depthwise,
    VectorMaxPool,
    VectorAveragePool,
    FloatSparseDense,
    VectorWinograd,
)
