"""Depthwise convolution on int16, a vector of channels at a time."""

from irc_compiler.passes.codegen.drivers.int16.depthwise import Int16Depthwise
from irc_compiler.passes.codegen.targets.host.instructions import instruction_set


class VectorInt16Depthwise(Int16Depthwise):
    @property
    def lanes(self) -> int:
        return instruction_set(self.target).lanes
