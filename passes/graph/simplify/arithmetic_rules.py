"""Canonical forms of arithmetic on floats and plain integers. Quantised ops round, so they stay."""

import math

from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.base import Clamped, GraphOp, constant_of
from irc_compiler.ir.graph.elementwise import Add, Binary, Clamp, HardSwish, Logistic, Mul, Sub
from irc_compiler.ir.graph.functions import Div, HardSigmoid, Maximum, Minimum, Pow, Silu
from irc_compiler.ir.graph.logic import Cast
from irc_compiler.passes.graph.clamps import clamp_in_turn
from irc_compiler.passes.graph.rewriting import Rewrite, private_producer, rule

NEUTRAL: dict[type[GraphOp], int] = {Add: 0, Sub: 0, Mul: 1, Div: 1, Pow: 1}
COMMUTATIVE = Add | Mul | Minimum | Maximum


@rule(Binary)
def with_one_number(op: Binary, rewrite: Rewrite) -> SSAValue | None:
    """Adding zero would turn -0.0 into 0.0, and that is not kept.

    mul %x, 1       =>   %x, and likewise for add, sub, div and pow
    pow %x, 2       =>   mul %x, %x
    maximum %x, 3   =>   clamp %x {clamp = [3, inf]}
    """
    if op.output.quant or any(spec.quant for spec in op.inputs):
        return None
    x, number = op.operands[0], _one_number(op.operands[1])
    if number is None and isinstance(op, COMMUTATIVE):
        x, number = op.operands[1], _one_number(op.operands[0])
    if number is None or spec_of(x).size != op.output.size:
        return None
    if number == NEUTRAL.get(type(op)):
        value = clamped_like(op, x, rewrite)
    elif isinstance(op, Pow) and number == 2:
        value = rewrite.add(Mul, x, x, clamp=op.clamp)
    elif isinstance(op, Minimum | Maximum):
        if op.compares and x is op.operands[0]:  # a NaN gives the number, where a clamp would keep it
            return None
        limits = (number, math.inf) if isinstance(op, Maximum) else (-math.inf, number)
        value = rewrite.add(Clamp, x, clamp=clamp_in_turn(limits, (op.clamp[0], op.clamp[1])))
    else:
        return None
    return rewrite.reshaped(value, op.output.shape)


def _one_number(value: SSAValue) -> float | None:
    """What every element of a constant is. A NaN equals nothing, so it is never returned."""
    array = constant_of(value)
    return array.flat[0].item() if array is not None and (array == array.flat[0]).all() else None


def clamped_like(op: Clamped, value: SSAValue, rewrite: Rewrite) -> SSAValue:
    return value if op.bounds == op.output.range else rewrite.add(Clamp, value, clamp=op.clamp)


@rule(Mul)
def gated_activation(op: Mul, rewrite: Rewrite) -> SSAValue | None:
    """mul %x, (logistic %x)   =>   silu %x, and mul %x, (hard_sigmoid %x)   =>   hard_swish %x"""
    if not op.output.is_float:
        return None
    for x, other in (op.operands, reversed(op.operands)):
        gate = private_producer(other, GraphOp)
        if isinstance(gate, Logistic) and gate.operands[0] is x:
            return clamped_like(op, rewrite.add(Silu, x), rewrite)
        if isinstance(gate, HardSigmoid) and gate.operands[0] is x and _is_hard_swish_gate(gate):
            return clamped_like(op, rewrite.add(HardSwish, x), rewrite)
    return None


def _is_hard_swish_gate(gate: HardSigmoid) -> bool:
    """Model files hold the slope in float32, so it is compared in the op's own precision."""
    precision = gate.output.dtype.type
    return bool(precision(gate.alpha) == precision(1 / 6)) and gate.beta == 0.5


@rule(Cast)
def drop_identity_cast(op: Cast, rewrite: Rewrite) -> SSAValue | None:
    """cast %x : the type of %x   =>   %x"""
    return op.operands[0] if op.input == op.output else None


RULES = (with_one_number, gated_activation, drop_identity_cast)
