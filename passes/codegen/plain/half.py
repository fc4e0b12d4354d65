"""Rounding to float16, on machines that have no such type."""

import math

import numpy as np

from irc_compiler.ir.graph.ufuncs import RoundToHalf
from irc_compiler.ir.loop.types import Type
from irc_compiler.ir.loop.values import Index, Value
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.plain.elementwise import MapKernel

_HALF = np.finfo(np.float16)


class RoundToHalfKernel(MapKernel[RoundToHalf]):
    """Adding a power of two whose last place is the float16's last place makes the hardware round."""

    name = "round_to_half"
    implements = RoundToHalf
    takes_vectors = False

    def compute(self, frame: Frame, values: list[Value], channel: Index) -> Value:
        (x,), own = values, np.finfo(self.op.input.dtype)
        word = Type.of(f"int{own.bits}")
        bits, sign_bit = x.bitcast(word), -(1 << own.bits - 1)
        magnitude = (bits & ~sign_bit).bitcast(x.type)
        binade = (bits & ((1 << own.nexp) - 1 << own.nmant)).bitcast(x.type)
        large = binade.max(2.0**_HALF.minexp).min(2.0**_HALF.maxexp) * 2.0 ** (own.nmant - _HALF.nmant)
        rounded = (magnitude + large) - large
        rounded = frame.b.select(rounded > float(_HALF.max), frame.b.const(math.inf, x.type), rounded)
        return (rounded.bitcast(word) | (bits & sign_bit)).bitcast(x.type)
