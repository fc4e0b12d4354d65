"""Canonical forms of reductions."""

from xdsl.ir import SSAValue

from irc_compiler.ir.graph.extremes import Extreme
from irc_compiler.ir.graph.pool import AvgPool2D
from irc_compiler.ir.graph.reduce import Fold, Mean, Reduction
from irc_compiler.ir.graph.shape import Reshape
from irc_compiler.passes.graph.rewriting import Rewrite, private_producer, rule
from irc_compiler.passes.graph.simplify.arithmetic_rules import clamped_like


@rule(AvgPool2D)
def global_pool_as_mean(op: AvgPool2D, rewrite: Rewrite) -> SSAValue | None:
    """avg_pool2d %x {window = [7, 7]} : 1x7x7x8   =>   mean %x {axes = [1, 2], keep_dims = true}

    On integers the two round differently.
    """
    if not op.output.is_float or any(op.pads) or op.window != op.input.shape[1:3]:
        return None
    return clamped_like(op, rewrite.add(Mean, op.operands[0], axes=(1, 2), keep_dims=True), rewrite)


@rule(Reduction)
def reduction_of_one_element(op: Reduction, rewrite: Rewrite) -> SSAValue | None:
    """sum %x {axes = [1]} : 4x1 -> 4   =>   reshape %x : 4"""
    if op.count != 1 or not (isinstance(op, Fold) or (isinstance(op, Mean) and op.output.is_float)):
        return None
    if isinstance(op, Extreme) and op.compares:  # it replaces a NaN
        return None
    return rewrite.reshaped(op.operands[0], op.output.shape)


@rule(Reshape)
def squeeze_into_reduction(op: Reshape, rewrite: Rewrite) -> SSAValue | None:
    """reshape (mean %x {axes = [1, 2], keep_dims = true}) : 1x8   =>   mean %x {axes = [1, 2]}"""
    inner = private_producer(op.operands[0], Reduction)
    if inner is None or not inner.keep_dims:
        return None
    kept = tuple(extent for axis, extent in enumerate(inner.input.shape) if axis not in inner.axes)
    return rewrite.rebuild(inner, output=op.output, keep_dims=False) if kept == op.output.shape else None


RULES = (global_pool_as_mean, reduction_of_one_element, squeeze_into_reduction)
