"""Elementwise ops and matrix products in integers."""

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.ir.core.types import Quant, spec_of
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.convert import Requantize
from irc_compiler.ir.graph.elementwise import Add, Additive, Arithmetic, Clamp, Mul, Sub
from irc_compiler.ir.graph.fixed import FixedBinary
from irc_compiler.ir.graph.functions import Div
from irc_compiler.ir.graph.logic import Cast, Compare
from irc_compiler.ir.graph.products import MatMul
from irc_compiler.passes.graph.tabulation import every_value
from irc_compiler.passes.quantize.chains import Chain
from irc_compiler.passes.quantize.float_graph import known_array
from irc_compiler.passes.quantize.integer_graph import Formula, IntegerGraph, NoIntegerForm
from irc_compiler.passes.quantize.linear import LARGEST_SUM
from irc_compiler.passes.quantize.pointwise import apply_pointwise, is_pointwise, varying_operands
from irc_compiler.passes.quantize.quantizers import finite_range, reach, real_range, stored_clamp


def formula_of(op: GraphOp, graph: IntegerGraph) -> Formula | None:
    """The op's result as a function of one quantised tensor, if it is one."""
    varying = varying_operands(op)
    if not is_pointwise(op) or not all(spec_of(x).is_float or x in graph.formulas for x in varying):
        return None
    formulas = {operand: graph.formula(operand) for operand in varying}
    if len(sources := {formula.source for formula in formulas.values()}) != 1:
        return None
    results = apply_pointwise(op, {operand: formula.results for operand, formula in formulas.items()})
    steps = [step for formula in formulas.values() for step in formula.steps]
    return Formula(sources.pop(), results, tuple(dict.fromkeys([*steps, op.name.removeprefix("graph.")])))


def quantize_formula(op: GraphOp, formula: Formula, graph: IntegerGraph) -> SSAValue:
    """mul %x, (tanh (softplus %x))   =>   table %qx, %t, which rounds once

    Each step gets a table of its own, and those that only later steps read are left unused.
    """
    quant = None
    if op.output.is_float:
        quant = _lossless_quant(op, formula, graph) or graph.result_quant(op)
        if isinstance(op, Clamp) and formula.steps == ("clamp",) and quant == spec_of(formula.source).q:
            return graph.build.add(Clamp, formula.source, clamp=stored_clamp(op.bounds, quant))
    graph.formulas[op.result] = formula
    return graph.table(formula, quant)


def _lossless_quant(op: GraphOp, formula: Formula, graph: IntegerGraph) -> Quant | None:
    """For a pure scale, the quantiser under which every value keeps a step of its own."""
    source, group = spec_of(formula.source), graph.target.set_of(op)
    if isinstance(op, Clamp) or (group and group.passes_through) or not np.isfinite(formula.results).all():
        return None
    steps = every_value(source).astype(np.int64) - source.zero_point
    gain = float(formula.results @ steps / (steps @ steps))
    if not gain or not np.allclose(formula.results, gain * steps, 1e-5, 0):
        return None
    quant = graph.scheme(group).fit(*finite_range(formula.results))
    return quant if np.isclose(quant.scale, abs(gain), 1e-4, 0) else None


def quantize_binary(chain: Chain, graph: IntegerGraph) -> SSAValue:
    """add %a, %b   =>   add %qa, %qb, or fixed_binary where TensorFlow Lite's arithmetic has no such form"""
    op = chain.head
    kind, function = type(op), op.name.removeprefix("graph.")
    if function not in FixedBinary.FUNCTIONS:
        raise NoIntegerForm("it has an integer form only as a function of one tensor")
    quant = graph.result_quant(op, chain.last)
    divisor = known_array(op.operands[1]) if isinstance(op, Div) else None
    if divisor is not None and divisor.all() and graph.target.set_named("mul"):
        # Rounding a small divisor would cost far more than rounding its reciprocal.
        kind, function = Mul, "mul"
        operands = [graph.quantized(op.operands[0], op), graph.constant(1 / divisor.astype(np.float64), op)]
    else:
        operands = [_operand(chain, index, quant, graph) for index in (0, 1)]
    if chain.needs_curve:
        return graph.build.add(FixedBinary, *operands, element=quant, function=function, **chain.curve(quant))
    a, b = (spec_of(operand).q for operand in operands)
    ratio = (a.scale * b.scale if kind is Mul else max(a.scale, b.scale)) / quant.scale
    if issubclass(kind, Arithmetic) and ratio < 1 << 13:  # beyond that, its left shift could overflow
        return graph.clamped(op, kind, operands, quant, chain.clamp)
    return graph.clamped(op, FixedBinary, operands, quant, chain.clamp, function=function)


def _operand(chain: Chain, index: int, result: Quant, graph: IntegerGraph) -> SSAValue:
    """A term such as an attention mask is cut down to what saturates the sum, or it would take every step."""
    op = chain.head
    real = known_array(op.operands[index])
    if real is None or not isinstance(op, Additive) or chain.needs_curve:
        return graph.quantized(op.operands[index], op)
    (low, high), (least, most) = (
        real_range(result),
        real_range(spec_of(graph.quantized(op.operands[1 - index])).q),
    )
    if isinstance(op, Add):
        limits = low - most, high - least
    else:
        assert isinstance(op, Sub)
        limits = (least - high, most - low) if index else (low + least, high + most)
    return graph.constant(np.clip(real, *limits), op)


def quantize_matmul(chain: Chain, graph: IntegerGraph) -> SSAValue:
    op = chain.head
    assert isinstance(op, MatMul)
    operands = [graph.quantized(operand, op) for operand in op.operands]
    a, b = (spec_of(operand).q for operand in operands)
    largest = op.input.shape[-1] * reach(a) * reach(b)
    if largest >= 1 << 31:
        raise NoIntegerForm(f"a sum of {op.input.shape[-1]:,} products could overflow 32 bits")
    quant = graph.result_quant(op, chain.last, largest * a.scale * b.scale / LARGEST_SUM)
    return graph.clamped(op, MatMul, operands, quant, chain.clamp, transposed=op.transposed)


def quantize_comparison(op: Compare, graph: IntegerGraph) -> SSAValue:
    """Stored values compare as real ones do once they share a quantiser."""
    known = {operand: known_array(operand) for operand in op.operands}
    spans = [graph.ranges[x] if real is None else finite_range(real) for x, real in known.items()]
    quant = graph.scheme(graph.target.set_of(op)).fit(*finite_range(np.array(spans)))
    return graph.build.add(type(op), *(graph.quantized_as(x, quant) for x in op.operands), element=bool)


def quantize_cast(op: Cast, graph: IntegerGraph) -> SSAValue:
    """cast %integers : f32   =>   requantize (cast %integers : i32 with scale 1)"""
    whole = graph.build.add(Cast, graph.unquantized(op.operands[0]), element=Quant.per_tensor(1.0, bits=32))
    quant = graph.scheme(graph.target.set_of(op)).fit(*graph.ranges[op.result])
    return graph.build.add(Requantize, whole, element=quant)
