"""The tuned kernels for floats, int16 and gradients that every target has."""

from irc_compiler.passes.codegen.drivers.backward.biases import ColumnSumKernel
from irc_compiler.passes.codegen.drivers.backward.descent import DescendKernel
from irc_compiler.passes.codegen.drivers.backward.inputs import (
    DepthwiseInputGradientKernel,
    InputGradientKernel,
)
from irc_compiler.passes.codegen.drivers.backward.weights import WeightGradientKernel
from irc_compiler.passes.codegen.drivers.floats.convolution import (
    FloatConvolution,
    FloatDepthwise,
    FloatTransposedConvolution,
)
from irc_compiler.passes.codegen.drivers.floats.products import FloatDense, FloatMatMul, FloatPointwise
from irc_compiler.passes.codegen.drivers.int16.depthwise import Int16Depthwise
from irc_compiler.passes.codegen.drivers.int16.products import Int16Convolution, Int16Dense

KERNELS = (
    ColumnSumKernel,
    DescendKernel,
    InputGradientKernel,
    DepthwiseInputGradientKernel,
    WeightGradientKernel,
    FloatConvolution,
    FloatDepthwise,
    FloatTransposedConvolution,
    FloatDense,
    FloatPointwise,
    FloatMatMul,
    Int16Depthwise,
    Int16Dense,
    Int16Convolution,
)
