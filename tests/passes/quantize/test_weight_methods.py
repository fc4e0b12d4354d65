import itertools

import numpy as np
import pytest
from xdsl.context import Context

from irc_compiler.ir.core.types import Spec, spec_of
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.elementwise import Clamp
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.linear import Conv2D, Dense, DepthwiseConv2D, Linear
from irc_compiler.ir.graph.products import ConvTranspose2D
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.passes.quantize.capabilities.files import to_toml
from irc_compiler.passes.quantize.capabilities.schema import Capabilities
from irc_compiler.passes.quantize.weights import objective
from irc_compiler.passes.quantize.weights.budget import knapsack
from irc_compiler.passes.quantize.weights.equalize import Equalize
from irc_compiler.passes.quantize.weights.hessian import Hessian
from irc_compiler.passes.quantize.weights.matrices import weighted_sums
from irc_compiler.passes.quantize.weights.quantize import QuantizeWeights

SHAPE = (1, 6, 5, 8)
LAYERS = {
    "conv": (Conv2D, (8, 3, 3, 8), {"pads": (1, 0, 2, 1), "strides": (2, 1)}),
    "grouped": (Conv2D, (8, 2, 3, 4), {"groups": 2, "dilations": (2, 1), "pads": (1, 1, 1, 1)}),
    "depthwise": (DepthwiseConv2D, (1, 3, 3, 16), {"pads": (1, 1, 1, 1)}),
    "transposed": (ConvTranspose2D, (8, 3, 2, 4), {"groups": 2, "strides": (2, 3), "pads": (1, 0, -1, 1)}),
    "dense": (Dense, (8, 8), {}),
}


def chain(*names, gains=lambda channels: np.ones(channels), shared=False):
    """Layers with a ReLU between them. `gains` scales the channels of the first."""
    random, graph = np.random.default_rng(0), ModelBuilder()
    x, weights = graph.input("x", Spec.of(SHAPE, np.float32)), None
    for index, name in enumerate(names):
        kind, shape, settings = LAYERS[name]
        channels = shape[kind.channel_axis]
        gain = np.ones(channels) if index else gains(channels)
        along = [-1 if axis == kind.channel_axis else 1 for axis in range(len(shape))]
        if weights is None or not shared:
            weights = graph.constant(random.normal(size=shape) * gain.reshape(along), np.float32)
        x = graph.add(Clamp, x, clamp=(0, np.inf)) if index else x
        x = graph.add(
            kind, x, weights, graph.constant(random.normal(size=channels) * gain, np.float32), **settings
        )
    return graph.finish({"y": x})


def inputs(count, seed):
    """Correlated and off centre, as real activations are."""
    random = np.random.default_rng(seed)
    common = random.normal(size=(count, 1, 1, 1, 1)) + random.normal(size=(count, *SHAPE[:3], 1))
    return np.float32(1 + common + 0.3 * random.normal(size=(count, *SHAPE)))


@pytest.fixture
def data(tmp_path):
    np.save(tmp_path / "x.npy", inputs(64, seed=1))
    return str(tmp_path / "x.npy")


def after(module, *passes):
    module = module.clone()
    for each in passes:
        each.apply(Context(), module)
    module.verify()
    return module


def snr(module, *passes):
    """In decibels, on inputs that calibration did not see."""
    changed = after(module, *passes)
    exact, found = (np.float64([interpret(m, [x])[0] for x in inputs(16, seed=2)]) for m in (module, changed))
    return 10 * np.log10((np.square(exact).sum() + 1e-20) / (np.square(found - exact).sum() + 1e-30))


def linears(module):
    return [op for op in module.walk() if isinstance(op, Linear)]


def stored(op):
    return op.operands[1].owner.operands[0]


@pytest.mark.parametrize("name", LAYERS)
def test_the_matrix_form_is_the_op(name):
    (op,), batch = linears(chain(name)), inputs(3, seed=0)
    expected = [op.accumulate(x, op.constant_weights()) for x in batch]
    np.testing.assert_allclose(weighted_sums(op, batch, op.constant_weights()), expected, atol=1e-4)


@pytest.mark.sweep
@pytest.mark.parametrize("capabilities", ["tflite-int8", "imx500", "affine"])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("name", LAYERS)
def test_compensation_beats_rounding_to_nearest(name, bits, capabilities, data):
    module = chain("grouped", name)
    nearest, best = (
        snr(module, QuantizeWeights(data, capabilities, bits, method=m)) for m in ("nearest", "auto")
    )
    assert best > nearest + 2
    assert best > 5 * bits


def test_shared_weights_stay_shared(data):
    module = chain("dense", "dense", shared=True)
    first, second = linears(after(module, QuantizeWeights(data, bits=4)))
    assert stored(first) is stored(second)
    assert snr(module, QuantizeWeights(data, bits=4)) > snr(module, QuantizeWeights(bits=4)) + 2


@pytest.mark.parametrize("bits", [2, 3, 4])
def test_a_table_is_small_and_holds_zero(bits, data):
    (op,) = linears(after(chain("conv"), QuantizeWeights(data, bits=bits, method="table")))
    assert op.attributes["irc.table_bits"].value.data == bits
    assert np.unique(np.append(stored(op).owner.array, 0)).size <= 1 << bits


@pytest.mark.parametrize(("bits", "limits"), [(2, (-2, 1)), (3, (-4, 3)), (8, (-127, 127))])
def test_uniform_weights_use_their_range(bits, limits, data):
    (op,) = linears(after(chain("conv"), QuantizeWeights(data, bits=bits, method="uniform")))
    codes = stored(op).owner.array
    assert (codes.min(), codes.max(), spec_of(stored(op)).q.bits) == (*limits, bits)


@pytest.mark.parametrize("per_channel", [False, True])
def test_power_of_two_scales(per_channel, data, tmp_path):
    weights = {"method": "power_of_two", "per_channel": per_channel}
    sets = [{"name": "Conv", "ops": "conv2d", "weights": weights}]
    path = tmp_path / "shifts.toml"
    path.write_text(to_toml(Capabilities(name="shifts", activations={"method": "affine"}, sets=sets)))
    module, quantize = chain("conv", "dense"), QuantizeWeights(data, str(path))
    conv, dense = linears(after(module, quantize))
    assert set(np.frexp(spec_of(stored(conv)).q.scales)[0]) == {0.5}
    assert dense.constant_weights().dtype == np.float32  # the target has no such op
    assert snr(module, quantize) > 38


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("capabilities", ["tflite-int8", "imx500", "affine"])
@pytest.mark.parametrize(
    "gains", [np.zeros, lambda n: np.arange(n) % 2, lambda n: 1e-30 ** (np.arange(n) % 2)]
)
def test_dead_channels(gains, capabilities, data):
    module = chain("conv", "depthwise", gains=gains)
    assert snr(module, Equalize(data), QuantizeWeights(data, capabilities, 4)) > 18


def test_one_sample_does_no_harm(tmp_path):
    np.save(path := tmp_path / "one.npy", inputs(1, seed=1))
    module = chain("conv", "conv")
    assert snr(module, QuantizeWeights(str(path), bits=4)) > snr(module, QuantizeWeights(bits=4)) - 1


def test_a_layer_too_deep_for_a_hessian(data, monkeypatch):
    monkeypatch.setattr(objective, "_MOST_DEPTH", 8)
    assert snr(chain("conv"), QuantizeWeights(data)) > 40


def test_the_knapsack_is_exact():
    random = np.random.default_rng(0)
    for budget in range(60, 120, 3):
        options = [
            [(int(random.integers(1, top)), random.random()) for top in (10, 30, 50)] for _ in range(6)
        ]
        totals = [np.sum(choice, axis=0) for choice in itertools.product(*options)]
        size, harm = np.sum([each[i] for each, i in zip(options, knapsack(options, budget), strict=True)], 0)
        assert size <= budget
        assert harm == pytest.approx(min(total[1] for total in totals if total[0] <= budget))


def test_a_budget_is_met_and_well_spent(data):
    module = chain("conv", "dense", "grouped")
    count = sum(op.weights.size for op in linears(module))
    quantize = QuantizeWeights(data, budget=count * 5 // 8, method="uniform")
    specs = [spec_of(stored(op)) for op in linears(after(module, quantize))]
    assert sum(spec.size * spec.q.bits // 8 for spec in specs) <= quantize.budget
    assert snr(module, quantize) > snr(module, QuantizeWeights(data, bits=4, method="uniform"))
    after(module, QuantizeWeights(data, budget=count // 4))
    with pytest.raises(IrcError, match=f"smallest size possible is {count // 4} bytes"):
        after(module, QuantizeWeights(data, budget=count // 4 - 1))


def test_weights_that_are_not_numbers(data):
    with pytest.raises(IrcError, match="NaN or infinity"):
        after(chain("dense", gains=lambda n: np.full(n, np.nan)), Equalize(data), QuantizeWeights(data))


def uneven(channels):
    return np.geomspace(1, 100, channels)


@pytest.mark.parametrize("second", LAYERS)
@pytest.mark.parametrize("first", ["conv", "grouped", "transposed", "dense"])
def test_equalisation_keeps_the_function(first, second, data):
    module, equalize = chain(first, second, gains=uneven), Equalize(data, always=True)
    assert not after(module, equalize).is_structurally_equivalent(module)
    assert snr(module, equalize) > 110


def test_equalisation_fires_only_where_it_helps(data):
    unbalanced = chain("conv", "conv", gains=uneven)
    second = linears(unbalanced)[1].operands[1].owner
    second.data = np.float32(second.array / uneven(8)).tobytes()
    equalize, quantize = Equalize(data, "affine"), QuantizeWeights(capabilities="affine")
    assert snr(unbalanced, equalize, quantize) > snr(unbalanced, quantize) + 10
    balanced = after(unbalanced, equalize)
    assert after(balanced, equalize).is_structurally_equivalent(balanced)


def test_the_factored_solve_is_numpys():
    random = np.random.default_rng(0)
    rows, right = random.normal(size=(2, 500, 300)), random.normal(size=(2, 300, 3))
    matrix = rows.swapaxes(1, 2) @ rows
    np.testing.assert_allclose(Hessian(matrix).solve(right), np.linalg.solve(matrix, right), atol=1e-10)
