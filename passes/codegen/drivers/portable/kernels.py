"""The int8 kernels of every target whose code is C."""

from irc_compiler.passes.codegen.drivers.im2col.driver import Im2colConvolution, Im2colDense
from irc_compiler.passes.codegen.drivers.portable.convolution import PanelBytes
from irc_compiler.passes.codegen.drivers.portable.dense import PortableDense
from irc_compiler.passes.codegen.drivers.portable.depthwise import PortableDepthwise

PortableConv = Im2colConvolution.using(PanelBytes, name="portable_conv")
PortableMatmul = Im2colDense.using(PanelBytes, name="portable_matmul")

KERNELS = (
    PortableConv,
    PortableMatmul,
    PortableDense,
    PortableDepthwise,
)
