"""Float weights to quantised constants."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.dialects.func import FuncOp

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.convert import Dequantize
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.passes.graph.graphs_only import StraightLinePass
from irc_compiler.passes.graph.rewriting import Rewrite
from irc_compiler.passes.manager.base import option
from irc_compiler.passes.quantize.capabilities.files import load_capabilities
from irc_compiler.passes.quantize.marks import TABLE_BITS
from irc_compiler.passes.quantize.weights.budget import choose_widths
from irc_compiler.passes.quantize.weights.layers import Layer, find_layers
from irc_compiler.passes.quantize.weights.matrices import from_matrix
from irc_compiler.passes.quantize.weights.objective import Objective
from irc_compiler.passes.quantize.weights.replay import Replay
from irc_compiler.passes.quantize.weights.rounding import Rounding
from irc_compiler.passes.quantize.weights.sequence import quantize_in_order


@dataclass(frozen=True)
class QuantizeWeights(StraightLinePass):
    """Quantise the weights of convolutions and dense layers, which go on computing in float.

    dense %x, constant(w), constant(b)   =>   dense %x, dequantize(constant(q)), constant(b + correction)
    """

    name = "quantize-weights"
    data: str = option("", "calibration samples; without them, weights are rounded to nearest")
    capabilities: str = option("tflite-int8", "a built-in description's name, or a TOML file")
    bits: int | None = option(None, "the width of weights, 8 by default; with a budget, the widest allowed")
    budget: int | None = option(None, "the bytes that all weights may take; each layer gets its own width")
    method: Literal["auto", "nearest", "uniform", "table"] = option(
        "auto", "uniform or table keep to that kind; nearest compensates for nothing"
    )
    narrow_sums: bool = option(False, "auto takes a table, whose values have 8 bits, only if it must")

    def apply_to_function(self, ctx: Context, function: FuncOp) -> None:
        bits = 8 if self.bits is None else self.bits
        if not 2 <= bits <= 8:
            raise IrcError(f"weights take 2 to 8 bits, not {bits}")
        if self.budget is not None and not self.data:
            raise IrcError("a weight budget needs calibration data, to measure each layer's sensitivity")
        layers = find_layers(function, load_capabilities(self.capabilities), self.method, self.narrow_sums)
        if not layers:
            return
        start = Replay.start(function, self.data) if self.data else None
        if start and self.budget is not None:
            widths = choose_widths(function, layers, start, bits, self.budget)
        else:
            widths = {layer: layer.widths(bits, or_fewer=self.bits is None)[-1] for layer in layers}
        if start:
            roundings, biases = quantize_in_order(function, widths, start)
        else:
            roundings = {k: k.rounded(widths[k], Objective.without_data(k.matrix)) for k in layers}
            biases = {}
        for layer in layers:
            _install(layer, roundings[layer], _shared_between_steps(layer, biases))


def _shared_between_steps(layer: Layer, biases: Mapping[Linear, Array]) -> dict[Linear, Array]:
    """The steps of an unrolled layer take their mean correction, so that they can share packed weights."""
    steps: dict[Hashable, list[Linear]] = defaultdict(list)
    for op in (op for op in layer.ops if op in biases):
        steps[op.layer, np.asarray(op.constant_bias()).tobytes()].append(op)
    means = [np.mean([biases[op] for op in ops], axis=0) for ops in steps.values()]
    return {op: mean for ops, mean in zip(steps.values(), means, strict=True) for op in ops}


def _install(layer: Layer, rounding: Rounding, biases: Mapping[Linear, Array]) -> None:
    first, grid = layer.ops[0], rounding.grid
    rewrite = Rewrite.before(first)
    stored = rewrite.constant(from_matrix(first, rounding.codes + grid.zero), grid.quant(first.channel_axis))
    weights = rewrite.add(Dequantize, stored, element=np.float32)
    for op in layer.ops:
        x, *old = op.operands
        rewrite = Rewrite.before(op)
        corrected = op in biases and not np.array_equal(biases[op], np.asarray(op.constant_bias()))
        op.operands = [x, weights, *([rewrite.constant(biases[op])] if corrected else old[1:])]
        rewrite.erase_unused(old)
        if grid.format.is_table:
            op.attributes[TABLE_BITS] = IntegerAttr(grid.format.bits, i64)
