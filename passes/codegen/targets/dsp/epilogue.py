"""From a linear op's accumulators to bytes or int16, exactly as TensorFlow Lite rounds.

With mantissa M and right shift s, the reference computes t = (2 * acc * M + 2**31) >> 32 and then
(t + 2**(s-1) - (t < 0)) >> s, and adds the zero point. The short form keeps 2 * acc, so that one `smmlar`
gives t plus an addend that holds both the half and the zero point. Bounds on each channel's accumulator
decide whether that can overflow. The general form takes everything else.

`FloatEpilogue` rounds halves away from zero. Other layers, and those that have a mask or learn, get no
epilogue and end in `finish`.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Dense, Linear
from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import F32, I8, I16, I32, Type
from irc_compiler.ir.loop.values import Value
from irc_compiler.ir.numerics.fixed_point import wrap32
from irc_compiler.ir.numerics.rescale import Rescale
from irc_compiler.passes.codegen.arm.intrinsics import MULTIPLY_HIGH
from irc_compiler.passes.codegen.arm.thumb2 import Thumb2Assembler
from irc_compiler.passes.codegen.epilogue.requantize import round_to_stored, rounding_shift_right
from irc_compiler.passes.codegen.epilogue.tail import folded_bias, is_for_training

_LIMIT = 1 << 31
_INT16 = (-32768, 32767)


@dataclass(frozen=True)
class Epilogue:
    """What the channels of a layer share."""

    short: bool
    """The extra word is then the addend. Otherwise it is the left shift, negative if a right one follows."""
    low: int
    high: int
    keeps_negatives: bool
    """Whether the clamp lets results below the zero point through, so that their rounding matters."""
    zero_point: int
    """What is left to add after the shift."""

    @property
    def stored(self) -> Type:
        """Bytes of either sign, or the whole of int16."""
        return I16 if (self.low, self.high) == _INT16 else I8

    def assemble(
        self, asm: Thumb2Assembler, acc: str, multiplier: str, extra: str, shift: str, spare: str
    ) -> None:
        """Turn `acc` into the stored value."""
        if not self.short:
            asm("lsl", acc, acc, extra)
            asm("smmlar", acc, acc, multiplier, acc)
            asm("and", spare, acc, extra)
            # Rounding adds the last bit shifted out. A shift of 0 keeps the carry that `adds` cleared.
            asm("adds", acc, acc, spare, "asr #31")
            asm("asrs", acc, acc, shift)
            asm("adc", acc, acc, 0)
            asm.add(acc, acc, self.zero_point)
        else:
            asm("smmlar", spare if self.keeps_negatives else acc, acc, multiplier, extra)
            if self.keeps_negatives:
                asm("add", acc, spare, acc, "asr #31")
            asm("asrs", acc, acc, shift)
        self._clamp(asm, acc)

    def _clamp(self, asm: Thumb2Assembler, acc: str, *shift: str) -> None:
        if self.stored == I16:
            asm("ssat", acc, 16, acc, *shift)
            return
        saturate, least = ("usat", 0) if self.high > 127 else ("ssat", -128)
        asm(saturate, acc, 8, acc, *shift)
        for bound, widest, beyond in ((self.low, least, "lt"), (self.high, least + 255, "gt")):
            if bound != widest:
                asm("cmp" if bound >= 0 else "cmn", acc, abs(bound))
                asm("it", beyond)
                asm(f"mov{beyond}" if bound >= 0 else f"mvn{beyond}", acc, max(bound, ~bound))

    def portable(self, acc: Value, multiplier: Value, extra: Value, shift: Value) -> Value:
        """The same in loop IR."""
        return acc.b.compute(_portable_routine(self), acc, multiplier, extra, shift)


@dataclass(frozen=True)
class FloatEpilogue(Epilogue):
    """The rounding `half_away`, on the FPU. A channel has only a bias and a float32 multiplier.

    One conversion gives t, twice the product truncated and saturated to 16 bits. The rounded product is
    then (t + 1 - (t < 0)) >> 1.
    """

    MULTIPLIER = "s1"

    def assemble(
        self, asm: Thumb2Assembler, acc: str, multiplier: str, extra: str, shift: str, spare: str
    ) -> None:
        asm("vmov", "s0", acc)
        asm("vcvt.f32.s32", "s0", "s0")
        asm("vmul.f32", "s0", "s0", self.MULTIPLIER)
        asm("vcvt.s16.f32", "s0", "s0", 1)
        asm("vmov", acc, "s0")
        if self.keeps_negatives:
            asm("add", acc, acc, acc, "asr #31")
        asm.add(acc, acc, 2 * self.zero_point + 1)
        self._clamp(asm, acc, "asr #1")

    def portable(self, acc: Value, multiplier: Value, extra: Value, shift: Value) -> Value:
        steps = acc.to(F32) * multiplier.bitcast(F32)
        return round_to_stored(steps, "half_away", self.zero_point, self.low, self.high).to(I8)


@lru_cache
def _portable_routine(epilogue: Epilogue) -> Routine:
    def body(b: FunctionBuilder, acc: Value, multiplier: Value, extra: Value, shift: Value) -> Value:
        if epilogue.short:
            rounded = b.compute(MULTIPLY_HIGH, acc, multiplier, extra)
            scaled = (rounded + (acc >> 31) if epilogue.keeps_negatives else rounded) >> shift
        else:
            raised = acc << (extra & 31)
            product = b.compute(MULTIPLY_HIGH, raised, multiplier, raised)
            scaled = rounding_shift_right(product, shift) + epilogue.zero_point
        return scaled.max(epilogue.low).min(epilogue.high).to(epilogue.stored)

    return Routine("requantize", dict.fromkeys(("acc", "multiplier", "extra", "shift"), I32), body)


def doublings(epilogue: Epilogue | None) -> int:
    """The accumulator must arrive shifted left by this."""
    return int(epilogue is not None and epilogue.short)


def constant_bytes(epilogue: Epilogue | None) -> int:
    """Each channel has a bias, and for an epilogue a multiplier and an extra word. Shifts are kept apart."""
    return 8 if isinstance(epilogue, FloatEpilogue) else 12 if epilogue else 4


def is_byte_layer(op: Linear) -> bool:
    """Whether `Channels` can describe the op."""
    if op.input.dtype.itemsize != 1:
        return False
    plain_bytes = op.weights.dtype == np.int8 and op.weights.quant and not any(op.weights.q.zero_points)
    return bool(plain_bytes) or op.constant_weights() is not None


def _has_epilogue(op: Linear) -> bool:
    # The gates of an LSTM and the features of an SVDF are dense layers from int8 to int16.
    to_int16 = isinstance(op, Dense) and op.rounding == "tflite" and op.output.dtype == np.int16
    is_narrow = op.output.dtype.itemsize == 1 or (to_int16 and op.bounds == _INT16)
    if not is_narrow or is_for_training(op) or op.constant_weights() is None:
        return False
    if op.rounding == "tflite":
        return bool(op.rescale().fixed_point()[1].max() < 32)
    return op.rounding == "half_away"


def sum_bounds(weights: Array, lowest: int, highest: int) -> tuple[Array, Array]:
    """The least and the greatest weighted sum for each row of weights, over inputs in a range."""
    positive, negative = np.maximum(weights, 0).sum(axis=1), np.minimum(weights, 0).sum(axis=1)
    return positive * lowest + negative * highest, positive * highest + negative * lowest


@dataclass(frozen=True)
class Channels:
    """A layer's numbers, with one row for each output channel."""

    weights: Array
    """Less their zero points."""
    weight_zero_points: Array
    bits: int
    """What a weight should take in flash."""
    bias: Array
    input_zero_point: int
    input_range: tuple[int, int]
    """Of the input's storage."""
    mantissas: Array
    """For a `FloatEpilogue`, the bits of the multipliers."""
    shifts: Array
    """Positive to the left."""
    output_zero_point: int = 0
    epilogue: Epilogue | None = None

    @classmethod
    def of(cls, op: Linear) -> "Channels":
        """Weights that are not constant count as zeros here."""
        given, bias = op.constant_weights(), folded_bias(op)
        bits = 8 if given is None else op.packed_bits
        given = np.zeros(op.weights.shape, np.int8) if given is None else given
        weights = np.moveaxis(given, op.channel_axis, 0).reshape(op.channels, -1).astype(np.int64)
        zero_points = np.broadcast_to(np.array(op.weights.q.zero_points, np.int64), op.channels)
        storage, unused = np.iinfo(op.input.dtype), np.zeros(op.channels, np.int64)
        inputs = op.input.zero_point, (int(storage.min), int(storage.max))
        sums = cls(weights, zero_points, bits, bias, *inputs, unused, unused)
        return sums._with_epilogue(op.rescale()) if _has_epilogue(op) else sums

    def _with_epilogue(self, rescale: Rescale) -> "Channels":
        if rescale.rounding == "half_away":
            low, zero_point = rescale.low, rescale.zero_point
            in_float = FloatEpilogue(False, low, rescale.high, low < zero_point, zero_point)
            return replace(
                self, mantissas=rescale.multipliers.astype(np.float32).view(np.int32), epilogue=in_float
            )
        weights, bias = self.weights.copy(), self.bias
        mantissas, shifts = rescale.fixed_point()
        lowest, highest = (end - self.input_zero_point for end in self.input_range)
        ends = np.stack(sum_bounds(weights, lowest, highest)) + bias
        reach = np.abs(ends).max(axis=0)

        # Pruned channels have extreme scales and biases, but only one result. Give them tame numbers for it.
        least, greatest = rescale(wrap32(ends))
        never_wraps = reach < (_LIMIT - 256) >> np.maximum(shifts, 0)
        fixed = (mantissas == 0) | (never_wraps & (least == greatest))
        weights[fixed] = 0
        bias = np.where(fixed, 4 * (least - rescale.zero_point), bias).astype(np.int64)
        mantissas, shifts = np.where(fixed, 1 << 30, mantissas), np.where(fixed, -1, shifts)
        reach = np.where(fixed, np.abs(bias), reach)

        keeps_negatives = rescale.low < rescale.zero_point
        headroom = _LIMIT - np.maximum(reach, np.abs(_addends(rescale.zero_point, shifts))) - reach
        short = bool(shifts.max() <= (-1 if keeps_negatives else 0) and headroom.min() > 1)
        epilogue = Epilogue(
            short, rescale.low, rescale.high, keeps_negatives, 0 if short else rescale.zero_point
        )
        return replace(
            self,
            weights=weights,
            bias=bias,
            mantissas=mantissas,
            shifts=shifts,
            output_zero_point=rescale.zero_point,
            epilogue=epilogue,
        )

    @property
    def right_shifts(self) -> Array:
        return np.maximum(-self.shifts, 0)

    def constants(self, *, centred: bool) -> Array:
        """The int32 of each channel. `centred` says that the kernel subtracts the input's zero point."""
        bias = self.bias if centred else self.bias - self.input_zero_point * self.weights.sum(axis=1)
        if self.epilogue is None:
            columns = [bias]
        elif isinstance(self.epilogue, FloatEpilogue):
            columns = [bias, self.mantissas]
        elif self.epilogue.short:
            columns = [2 * bias, self.mantissas, _addends(self.output_zero_point, self.shifts)]
        else:
            columns = [bias, 2 * self.mantissas, np.where(self.shifts < 0, -_LIMIT, self.shifts)]
        return np.stack(columns, axis=1).astype("<i4")


def _addends(zero_point: int, shifts: Array) -> Array:
    return np.asarray((2 * zero_point + 1) << np.maximum(-shifts, 0) >> 1)
