"""Which results a clamp left alone, and the use that the backward pass makes of that."""

from dataclasses import replace

import numpy as np
from xdsl.ir import Block, Operation

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.types import Array, Shape, Spec
from irc_compiler.ir.graph.base import Clamped, Elementwise, GraphOp, SideResult
from irc_compiler.ir.graph.convert import Requantize
from irc_compiler.ir.graph.elementwise import Arithmetic, Binary, Clamp
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.graph.pool import Pool
from irc_compiler.ir.numerics.fixed_point import wrap32
from irc_compiler.ir.numerics.real import dequantize
from irc_compiler.ir.numerics.rescale import Rescale
from irc_compiler.ir.support.arithmetic import ceil_div


def packed_shape(shape: Shape) -> Shape:
    """Of the bytes that hold a bit for each element. Each run along the last axis starts a new byte."""
    return (*shape[:-1], ceil_div(shape[-1], 8)) if shape else (1,)


def _unpacked(bits: Array, shape: Shape) -> Array:
    count = shape[-1] if shape else 1
    return np.unpackbits(bits, axis=-1, count=count, bitorder="little").astype(bool).reshape(shape)


def widened(rescale: Rescale) -> Rescale:
    """Clamps one step further out, which is enough to tell what the real clamp changes."""
    return replace(rescale, low=rescale.low - 1, high=rescale.high + 1)


def rounds_to_result(op: Clamped) -> bool:
    """Whether the op changes quantiser, so that its unclamped result need not fit the result's type."""
    if isinstance(op, Linear):
        return op.requantizes
    if isinstance(op, Binary):
        return op.is_quantized
    return op.output.quant is not None and not isinstance(op, Clamp | Pool)


def _without_clamp(op: Clamped, result: Spec, operands: tuple[Array, ...]) -> Array:
    settings = {name: value for name, value in op.settings().items() if name != "clamp"}
    twin = op.build(Block(arg_types=op.operand_types).args, result.type, **settings)
    return np.asarray(twin.evaluate(*operands)).astype(result.dtype)


def _before_clamp(op: Clamped, operands: tuple[Array, ...]) -> Array:
    """Exact within the op's bounds, and beyond them wherever the exact value is."""
    if not rounds_to_result(op):
        return _without_clamp(op, op.output, operands)
    if isinstance(op, Linear):
        return widened(op.rescale())(_without_clamp(op, Spec.of(op.output.shape, np.int32), operands))
    if isinstance(op, Requantize):
        return widened(op.rescale())(wrap32(operands[0].astype(np.int64) - op.input_zero_point))
    assert isinstance(op, Binary)
    pairs = list(zip(operands, op.inputs, strict=True))
    if isinstance(op, Arithmetic) and op.is_fixed_point:
        return widened(op.rescale())(op.combine(*(x.astype(np.int64) - spec.zero_point for x, spec in pairs)))
    real = np.asarray(op.compute(*(dequantize(x, spec.q) for x, spec in pairs)), np.float32)
    low, high = map(int, op.bounds)
    rounding = "half_even" if op.rounding == "half_even" else "half_away"
    to_stored = widened(Rescale(np.ones(1), rounding, op.output.zero_point, low, high))
    return to_stored(np.nan_to_num(real / np.float32(op.output.q.scale), nan=-np.inf))


class ClampWatcher(GraphOp):
    """Trait: tells where an op's unclamped result was within its bounds, which count as within. NaN is not.

    The operands are that op's result, and then its operands. Rewrites leave such an op alone: see `watchers`.
    """

    arity = SideResult.arity

    @property
    def watched(self) -> Clamped:
        owner = self.operands[0].owner
        same = isinstance(owner, Clamped) and tuple(owner.operands) == tuple(self.operands[1:])
        require(same, "the operands must be the result of an op that clamps, and then that op's operands")
        assert isinstance(owner, Clamped)
        return owner

    def check_types(self) -> None:
        op = self.watched
        in_float = isinstance(op, Binary) and not op.is_fixed_point
        known = in_float or isinstance(op, Linear | Requantize | Arithmetic) or not rounds_to_result(op)
        require(known, f"the unclamped result of a quantised {op.name} is not defined")

    def within(self, operands: tuple[Array, ...]) -> Array:
        op = self.watched
        values, (low, high) = _before_clamp(op, operands[1:]).reshape(op.output.shape), op.bounds
        return np.asarray((low <= values) & (values <= high))


def watchers(op: Operation) -> list[ClampWatcher]:
    """While there are any, the op must keep its bounds, its layout and its value before the clamp."""
    users = (use.operation for result in op.results for use in result.uses if not use.index)
    return [user for user in users if isinstance(user, ClampWatcher)]


class WithinClamp(ClampWatcher):
    """One i1 for each element."""

    name = "graph.within_clamp"

    def check_types(self) -> None:
        super().check_types()
        require(self.output.dtype == bool, "the result must be i1")

    def evaluate(self, *operands: Array) -> Array:
        return self.within(operands)


class ClampMask(ClampWatcher, SideResult):
    """`within_clamp` as bits: channel c is bit c % 8 of byte c // 8, and spare bits are zero."""

    name = "graph.clamp_mask"

    def infer_shape(self) -> Shape:
        return packed_shape(self.input.shape)

    def check_types(self) -> None:
        super().check_types()
        require(self.output.element == np.dtype(np.uint8), "the result must be ui8")

    def evaluate(self, *operands: Array) -> Array:
        return np.packbits(np.atleast_1d(self.within(operands)), axis=-1, bitorder="little")


def _check_bits(bits: Spec, shape: Shape) -> None:
    wanted = Spec.of(packed_shape(shape), np.uint8)
    require(bits == wanted, f"the bits must be {wanted}, found {bits}")


class UnpackMask(GraphOp):
    """The bits of a `clamp_mask`, as one i1 each."""

    name = "graph.unpack_mask"

    def infer_shape(self) -> Shape:
        _check_bits(self.input, self.output.shape)
        return self.output.shape

    def check_types(self) -> None:
        require(self.output.dtype == bool, "the result must be i1")

    def evaluate(self, *operands: Array) -> Array:
        return _unpacked(operands[0], self.output.shape)


class Masked(Elementwise):
    """A float32 gradient, with zero where its bit is clear, and then times its channel's scale.

    Operands: the gradient, the bits of a `clamp_mask`, and optionally one scale for each index of the last
    axis. Only the gradient is read elementwise, and the result may take its place.
    """

    name = "graph.masked"
    arity = (2, 3)

    def infer_shape(self) -> Shape:
        return self.input.shape

    def check_types(self) -> None:
        gradient, bits, *scales = self.inputs
        require(gradient.dtype == self.output.dtype == np.float32, "gradient and result must be float32")
        _check_bits(bits, gradient.shape)
        wanted = Spec.of(gradient.shape[-1:], np.float32)
        require(all(scale == wanted for scale in scales), f"the scales must be {wanted}")

    def evaluate(self, *operands: Array) -> Array:
        gradient, bits, *scales = operands
        kept = np.where(_unpacked(bits, gradient.shape), gradient, np.float32(0))
        return np.asarray(kept * scales[0] if scales else kept)
