"""The kernels of the DSP extension."""

from irc_compiler.passes.codegen.targets.dsp.add import DspAdd
from irc_compiler.passes.codegen.targets.dsp.convolution import DspConvolution, DspDense
from irc_compiler.passes.codegen.targets.dsp.depthwise import DspDepthwise
from irc_compiler.passes.codegen.targets.dsp.float_add import DspFloatAdd
from irc_compiler.passes.codegen.targets.dsp.gradients import FpuInputGradientKernel, FpuWeightGradientKernel
from irc_compiler.passes.codegen.targets.dsp.int16_depthwise import DspInt16Depthwise
from irc_compiler.passes.codegen.targets.dsp.matmul import DspMatMul, DspSvdfTime, DspTiledMatMul
from irc_compiler.passes.codegen.targets.dsp.pool import DspPool

KERNELS = (
    DspAdd,
    DspDense,
    DspConvolution,
    DspDepthwise,
    DspFloatAdd,
    DspInt16Depthwise,
    FpuInputGradientKernel,
    FpuWeightGradientKernel,
    DspMatMul,
    DspSvdfTime,
    DspPool,
    DspTiledMatMul,
)
