"""The int8 kernels of every target whose code is C."""

from irc_compiler.passes.codegen.drivers.portable.convolution import PortableConv, PortableMatmul
from irc_compiler.passes.codegen.drivers.portable.dense import PortableDense
from irc_compiler.passes.codegen.drivers.portable.depthwise import PortableDepthwise

KERNELS = (
    PortableConv,
    PortableMatmul,
    PortableDense,
    PortableDepthwise,
)
