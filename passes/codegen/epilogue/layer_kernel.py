"""The base of kernels that end a linear layer in its epilogue."""

from functools import cached_property
from typing import TypeVar

from irc_compiler.ir.graph.linear import Linear
from irc_compiler.passes.codegen.epilogue.masks import clamp_mask
from irc_compiler.passes.codegen.kernel import Kernel
from irc_compiler.passes.codegen.layer.numbers import LayerNumbers, layer_numbers

L = TypeVar("L", bound=Linear)


class LayerKernel(Kernel[L]):
    """It tells the generic tail which pixel each result is, so it can write a mask."""

    @cached_property
    def numbers(self) -> LayerNumbers:
        """Only a quantised layer has them."""
        return layer_numbers(self.op)

    def writes_side_results(self) -> bool:
        return clamp_mask(self.op) is not None
