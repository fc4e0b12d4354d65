"""Activations that are fused into a linear op as a curve."""

import numpy as np
import pytest

from irc_compiler.ir.core.types import Quant, Spec
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.linear import Dense
from support.backends import assert_matches_interpreter


@pytest.mark.parametrize("target", ["host", "c"])
@pytest.mark.parametrize("slopes", [(), (-0.5, 0.25, 2.0)])
def test_a_curve_follows_its_function(target, slopes):
    step, weights, x = 1 / 4096, np.array([[1], [-2], [5]]), np.arange(-128, 128, dtype=np.int8)[:, None]
    knots = np.rint(np.tanh(np.arange(-128, 129) * 256 * step) * 100 * 128).astype(int)
    b = ModelBuilder()
    operands = (
        b.input("x", Spec.of(x.shape, Quant.per_tensor(0.02))),
        b.constant(weights, Quant.per_tensor(1)),
    )
    curve = {"curve_scale": step, "knots": knots, "slopes": [round(s * 4096) for s in slopes]}
    module = b.finish(
        {"y": b.add(Dense, *operands, element=Quant.per_tensor(0.01), rounding="curve", **curve)}
    )
    real = np.clip(x * 0.02 * weights.T, -8, 8)
    expected = np.tanh(np.where(real < 0, real * (slopes or 1), real)) * 100
    assert np.abs(interpret(module, [x])[0] - expected).max() < 0.6
    assert_matches_interpreter(module, target, [x])
