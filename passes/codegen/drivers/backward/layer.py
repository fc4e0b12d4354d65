"""What the gradients of a convolution share. They use the float micro-kernels.

The factor that a tile takes as its weights is stored in any type, and converted as it is read.
"""

from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from irc_compiler.ir.graph.gradients import InputGradient, WeightSums
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.passes.codegen.drivers.floats.layouts import Layout
from irc_compiler.passes.codegen.drivers.tiling import TileShape
from irc_compiler.passes.codegen.float_unit import Unit
from irc_compiler.passes.codegen.kernel import Kernel

G = TypeVar("G", bound=InputGradient | WeightSums)

MOST_PIXELS = 8
"""Of a tile. Each takes an address register."""


class _Converted(Layout):
    weight_loads = 2

    def most_pixels(self, width: int) -> int:
        return min(super().most_pixels(width), MOST_PIXELS)


class GradientKernel(Kernel[G]):
    multiplier: int
    """Of a depthwise layer. With one above 1, a tile has a single channel."""

    @cached_property
    def unit(self) -> Unit:
        unit = self.target.gradient_unit or self.target.float_unit
        return unit if self.multiplier == 1 else replace(unit, lanes=1)

    @property
    def is_pointwise(self) -> bool:
        return all(sweep == Sweep(sweep.extent, 1, dilation=sweep.dilation) for sweep in self.op.sweeps)

    def geometry(self, images: int) -> tuple[int, Sweep, Sweep]:
        """The images and the two sweeps. Pixels that stand alone are all taken as one row."""
        down, along = self.op.sweeps
        if self.is_pointwise:
            return 1, Sweep(1, 1), Sweep(images * down.extent * along.extent, 1)
        return images, down, along

    def cheapest_tile(self, pixels: int, channels: int, steps: int) -> TileShape:
        layout = _Converted(self.unit, 1, channels, 1, steps)
        return min(layout.tallest_tiles(pixels), key=lambda shape: layout.cycles(shape, pixels))
