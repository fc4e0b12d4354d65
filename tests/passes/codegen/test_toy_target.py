"""A plugin brings an instruction set: one target, and one micro-kernel for the im2col driver."""

import numpy as np

from irc_compiler.embed import Plugin, use_plugins
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.linear import Conv2D
from irc_compiler.ir.loop.builder import Routine
from irc_compiler.ir.loop.types import CONST_PTR, I32
from irc_compiler.passes.codegen.drivers.im2col.driver import Im2colConvolution
from irc_compiler.passes.codegen.drivers.im2col.micro_kernel import MicroKernel
from irc_compiler.passes.codegen.drivers.tiling import TileShape
from irc_compiler.passes.codegen.epilogue.steps import store_results
from irc_compiler.passes.codegen.float_unit import Unit
from irc_compiler.passes.codegen.layer.numbers import layer_numbers
from irc_compiler.passes.codegen.layer.packing import fits_int8
from irc_compiler.passes.codegen.target import PLAIN_KERNELS, Target
from support.backends import assert_same, lower, random_arguments, run_sanitized
from support.dsp_layers import Layers


def dot3_meaning(b, x, w):
    return sum(x[i].to(I32) * w[i].to(I32) for i in range(3))


DOT3 = Routine("toy_dot3", {"x": CONST_PTR, "w": CONST_PTR}, dot3_meaning)


class ToyDot(MicroKernel):
    """The toy's one special instruction sums three products."""

    name = "toy_i8"
    input_types = ("int8",)

    def fits(self):
        numbers = layer_numbers(self.op)
        return self.windows.length % 3 == 0 and not numbers.learns and fits_int8(numbers.filters)

    def tiles(self):
        return [TileShape(pixels=2, channels=1)]

    def pack(self, channels):
        return layer_numbers(self.op).filters[channels].astype(np.int8)

    def multiply(self, frame, pixels, block):
        b, depth = frame.b, self.windows.length
        bias = frame.constant("bias", layer_numbers(self.op).folded_bias().astype(np.int32))
        for pixel in b.loop(pixels.count):
            for i in b.loop(block.count):
                x, w, channel = pixels.inputs + pixel * depth, block.weights + i * depth, block.first + i
                total = b.var(bias[channel])
                for k in b.loop(0, depth, 3):
                    total.add(b.compute(DOT3, x + k, w + k))
                to = pixels.output + pixel * self.op.channels + channel
                store_results(frame, self.op, total.get(), channel, to)


TOY = Target(
    name="toy",
    kernels=(PLAIN_KERNELS, Im2colConvolution.using(ToyDot, name="toy_conv")),
    float_unit=Unit(1, registers=8, most_sums=4, multiply_cycles=2, load_cycles=2),
)


def test_a_convolution_with_strides_groups_and_padding():
    layers = Layers()
    layers.linear(Conv2D, (2, 7, 9, 4), (6, 3, 3, 2), groups=2, strides=(1, 2), pads=(1, 1, 1, 1))
    module = layers.finish()
    inputs = random_arguments(module)
    with use_plugins(Plugin(name="toy", cores=[TOY])):
        program = lower(module, "toy")
        assert {"toy_conv_0", "toy_dot3_0"} <= {function.symbol for function in program.functions}
        assert_same(run_sanitized(program, inputs), interpret(module, inputs))
