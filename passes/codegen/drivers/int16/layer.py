"""What the tuned kernels for int16 inputs and int8 weights share."""

import pkgutil
from collections.abc import Sequence
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.loop.types import I32, I64
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.epilogue.requantize import ChannelValues
from irc_compiler.passes.codegen.epilogue.steps import only_requantizes, store_results
from irc_compiler.passes.codegen.epilogue.wide import WideEpilogue
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.layer.numbers import layer_numbers
from irc_compiler.passes.codegen.layer.packing import fits_int8
from irc_compiler.passes.codegen.target import Target

L = TypeVar("L", bound=Linear)

MOST_MAGNITUDE = (1 << 16) - 1
"""Weights whose magnitudes add up to this cannot take a sum of int16 inputs beyond int32."""


class Int16Layer(Generic[L]):
    op: L
    target: Target

    def fits(self) -> bool:
        op = self.op
        if op.input.dtype != np.int16 or not op.input.quant or op.input.zero_point:
            return False
        return not layer_numbers(op).learns and fits_int8(self.filters)

    @cached_property
    def filters(self) -> Array:
        return layer_numbers(self.op).filters

    def finish(self, frame: Frame, pixels: Sequence[Value], channel: Index, to: Pointer) -> None:
        """Add the bias to successive pixels' sums, requantise and store. Lanes are successive channels."""
        op, lanes = self.op, pixels[0].type.lanes
        places = [to + pixel * op.channels for pixel in range(len(pixels))]
        if pixels[0].type.scalar == I32 and only_requantizes(op, "wide"):
            epilogue: type[WideEpilogue] = pkgutil.resolve_name(self.target.wide_epilogue)
            if fast_form := epilogue(frame, op, channel, lanes).fast_form():
                for sums, place in zip(pixels, places, strict=True):
                    place.store(0, fast_form(sums).to(to.element))
                return
        bias, total = layer_numbers(op).bias, I64 if op.is_wide else I32
        stored = I32 if (bias == bias.astype(np.int32)).all() else I64
        addend = ChannelValues(frame, "bias", bias, stored).at(channel, total.x(lanes))
        for sums, place in zip(pixels, places, strict=True):
            store_results(frame, op, sums.to(total) + addend, channel, place)
