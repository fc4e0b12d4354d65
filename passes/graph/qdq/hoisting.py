"""A quantize moves up to the op that computes its values. That alone changes no result."""

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.convert import Quantize, Requantize
from irc_compiler.ir.graph.elementwise import Clamp, Table
from irc_compiler.ir.graph.shape import Pad
from irc_compiler.ir.numerics.real import dequantize, quantize
from irc_compiler.passes.graph.qdq.operands import (
    as_signed,
    is_onnx_quantize,
    quantizer_behind,
    stored_behind,
    stored_bounds,
)
from irc_compiler.passes.graph.qdq.unsigned import Picking, data_operands, signed
from irc_compiler.passes.graph.rewriting import Rewrite, private_producer, rule
from irc_compiler.passes.graph.tabulation import every_value


def source_of(op: Quantize) -> GraphOp | None:
    """The float op that this quantize may turn into an integer one, without work being done twice."""
    return private_producer(op.operands[0], GraphOp) if is_onnx_quantize(op) else None


@rule(Quantize)
def quantize_earlier(op: Quantize, rewrite: Rewrite) -> SSAValue | None:
    """quantize (max_pool2d %x)              =>   max_pool2d (quantize %x)
    quantize (clamp %x {clamp = real})    =>   clamp (quantize %x) {clamp = stored}
    """
    source, quant = source_of(op), op.output.q
    if not isinstance(source, Picking | Clamp):
        return None
    changes: dict[str, object] = {}
    if "clamp" in source.declared:
        changes["clamp"] = stored_bounds(source.settings()["clamp"], quant)
    if isinstance(source, Pad):
        changes["value"] = quantize(np.array(source.value), quant, op.rounding).item()
    data = data_operands(source)
    operands = [rewrite.add(Quantize, x, element=quant, rounding=op.rounding) for x in data]
    return rewrite.rebuild(source, [*operands, *source.operands[len(data) :]], op.output, **changes)


@rule(Quantize)
def quantize_of_stored(op: Quantize, rewrite: Rewrite) -> SSAValue | None:
    """quantize (dequantize %x)   =>   %x, or a table of %x, or on more than 8 bits requantize %x"""
    if not is_onnx_quantize(op) or (source := quantizer_behind(op.operands[0])) is None:
        return None
    x, target = signed(stored_behind(op.operands[0], rewrite), rewrite), op.output.q
    if as_signed(source) == target:
        return x
    if source.bits > 8:
        return rewrite.add(Requantize, x, element=target, rounding=op.rounding)
    # A requantize multiplies once, and could differ from dividing where a value is almost a rounding tie.
    entries = quantize(dequantize(every_value(spec_of(x)), spec_of(x).q), target, op.rounding)
    return rewrite.add(Table, x, rewrite.constant(entries, target), element=target)


RULES = (quantize_of_stored, quantize_earlier)
