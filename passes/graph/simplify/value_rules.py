"""Canonical forms of clamps and conversions. A conversion goes only if every possible input agrees."""

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.convert import Dequantize, Quantize, Requantize
from irc_compiler.ir.graph.elementwise import Clamp
from irc_compiler.passes.graph.clamps import clamp_in_turn, known_bounds
from irc_compiler.passes.graph.rewriting import Rewrite, private_producer, rule, trial_op
from irc_compiler.passes.graph.tabulation import (
    clamp_between,
    evaluate_on,
    every_value,
    is_enumerable,
    is_uniform,
)

MOST_ENUMERATED_BYTES = 2


@rule(Clamp)
def drop_idle_clamp(op: Clamp, rewrite: Rewrite) -> SSAValue | None:
    """clamp (%x = conv2d {clamp = [0, 6]}) {clamp = [0, 9]}   =>   %x"""
    low, high = known_bounds(op.operands[0])
    return op.operands[0] if op.bounds[0] <= low and high <= op.bounds[1] else None


@rule(Clamp)
def merge_clamps(op: Clamp, rewrite: Rewrite) -> SSAValue | None:
    """clamp (clamp %x {clamp = [0, 9]}) {clamp = [-3, 6]}   =>   clamp %x {clamp = [0, 6]}"""
    inner = private_producer(op.operands[0], Clamp)
    if inner is None:
        return None
    return rewrite.rebuild(op, inner.operands, clamp=clamp_in_turn(inner.bounds, op.bounds))


@rule(Requantize)
def requantize_to_same_type(op: Requantize, rewrite: Rewrite) -> SSAValue | None:
    """requantize %x {clamp = c} : the type of %x   =>   clamp %x {clamp = c}, which may then vanish"""
    if op.input != op.output or not is_enumerable(op.input, MOST_ENUMERATED_BYTES):
        return None
    arguments = every_value(op.input)
    bounds = clamp_between(arguments, evaluate_on(op, [arguments]))
    return rewrite.add(Clamp, op.operands[0], clamp=bounds) if bounds else None


@rule(Requantize)
def merge_requantizes(op: Requantize, rewrite: Rewrite) -> SSAValue | None:
    """requantize (requantize %x)   =>   requantize %x, where the step between loses nothing"""
    inner = op.operands[0].owner
    return _convert_directly(inner, op, rewrite) if isinstance(inner, Requantize) else None


@rule(Quantize)
def quantize_of_dequantize(op: Quantize, rewrite: Rewrite) -> SSAValue | None:
    """quantize (dequantize %x)   =>   requantize %x, which vanishes if the two types are one"""
    inner = op.operands[0].owner
    return _convert_directly(inner, op, rewrite) if isinstance(inner, Dequantize) else None


def _convert_directly(first: GraphOp, second: Quantize | Requantize, rewrite: Rewrite) -> SSAValue | None:
    source, target = first.input, second.output
    if not (is_enumerable(source, MOST_ENUMERATED_BYTES) and is_uniform(target)):
        return None
    if target.range[1] >= 1 << 31:  # beyond what a requantize may give
        return None
    arguments = every_value(source)
    results = evaluate_on(second, [evaluate_on(first, [arguments])])
    direct = trial_op(Requantize, [source], target, rounding=second.rounding)
    unclamped = evaluate_on(direct, [arguments])
    bounds = clamp_between(unclamped, results)
    if bounds is None:
        return None
    if not np.array_equal(unclamped, results):
        direct.clamp = bounds
    return rewrite.add(Requantize, first.operands[0], element=target.element, **direct.settings())


RULES = (drop_idle_clamp, merge_clamps, requantize_to_same_type, merge_requantizes, quantize_of_dequantize)
