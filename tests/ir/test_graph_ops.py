"""What the graph ops mean where TensorFlow Lite Micro has no say: floats, integers, other roundings."""

import numpy as np
import pytest

from irc_compiler.ir.core.types import Quant
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.convert import Dequantize, Quantize, Requantize
from irc_compiler.ir.graph.elementwise import Add, HardSwish, LeakyRelu, Logistic, Mul, Sub, Table, Tanh
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.pool import AvgPool2D, MaxPool2D
from irc_compiler.ir.graph.reduce import Mean, Softmax
from irc_compiler.ir.graph.shape import Pad, Transpose
from irc_compiler.ir.numerics import fixed_functions

ROUNDED = {"tflite": [1, 2, 3, 0, -1], "half_even": [0, 2, 2, 0, -2], "half_away": [1, 2, 3, -1, -2]}
"""Of 0.5, 1.5, 2.5, -0.5 and -1.5."""


def run(kind, *operands, **settings):
    """Each operand is (values, element type)."""
    builder = ModelBuilder()
    y = builder.add(kind, *(builder.constant(*operand) for operand in operands), **settings)
    return interpret(builder.finish({"y": y}), [])[0]


def test_plain_integers_wrap_and_broadcast():
    assert run(Add, ([[127], [1]], np.int8), ([1, 2], np.int8)).tolist() == [[-128, -127], [2, 3]]
    assert run(Sub, (0, np.uint8), (1, np.uint8)) == 255
    assert run(Mul, ([1 << 16, 3], np.int32), (1 << 16, np.int32), clamp=(-5, 9)).tolist() == [0, 9]


def test_a_bias_wraps_around_a_quantised_accumulator():
    accumulator = Quant.per_axis([0.1, 0.2], 0, bits=32)
    assert run(Add, ([2**31 - 1, 5], accumulator), ([1, 2], np.int32)).tolist() == [-(2**31), 7]


def test_quantised_scalars():
    quant = Quant.per_tensor(0.5, 1)
    assert [run(kind, (7, quant), (5, quant)).item() for kind in (Add, Sub, Mul)] == [11, 3, 13]


@pytest.mark.parametrize("rounding", ROUNDED)
def test_requantize_rounds_halves_by_its_rule(rounding):
    x = np.array([1, 3, 5, -1, -3]) + 10, Quant.per_tensor(1, 10)
    assert run(Requantize, x, element=Quant.per_tensor(2), rounding=rounding).tolist() == ROUNDED[rounding]


@pytest.mark.parametrize("rounding", ["half_even", "half_away"])
def test_other_roundings_compute_in_float(rounding):
    unit, double, odd = Quant.per_tensor(1), Quant.per_tensor(2), np.array([1, 3, 5, -1, -3])
    settings = {"element": double, "rounding": rounding}
    assert run(Add, (odd - 1, unit), (1, unit), **settings).tolist() == ROUNDED[rounding]
    assert run(Quantize, (odd, np.float32), **settings).tolist() == ROUNDED[rounding]
    assert run(Mean, ([odd, odd], unit), axes=[0], **settings).tolist() == ROUNDED[rounding]


def test_per_channel_conversions():
    x = [[100, 100], [-9000, 7]], Quant.per_axis([0.25, 1], 1, bits=32)
    assert run(Dequantize, x, element=np.float32).tolist() == [[25, 100], [-2250, 7]]
    found = run(Requantize, x, element=Quant.per_tensor(1, 128, signed=False), clamp=(3, 200))
    assert found.tolist() == [[153, 200], [3, 135]]


def test_quantize_gives_nan_the_lowest_value():
    assert run(Quantize, ([np.nan, np.inf], np.float32), element=Quant.per_tensor(1)).tolist() == [-128, 127]


@pytest.mark.parametrize(
    ("kind", "settings", "definition", "output"),
    [
        (Logistic, {}, lambda x: (1 + np.tanh(x / 2)) / 2, (1 / 256, -128)),
        (Tanh, {}, np.tanh, (1 / 128, 0)),
        (HardSwish, {}, lambda x: x * np.interp(x, [-3, 3], [0, 1]), (0.03, -100)),
        (LeakyRelu, {"alpha": 0.2}, lambda x: np.maximum(x, 0.2 * x), (0.04, -60)),
        (
            Softmax,
            {"beta": 2},
            lambda x: np.exp(2 * x) / np.exp(2 * x).sum(-1, keepdims=True),
            (1 / 256, -128),
        ),
    ],
)
def test_functions_agree_in_float_and_under_each_rounding(kind, settings, definition, output):
    stored = np.arange(-128, 128).reshape(32, 8)
    real, (scale, zero_point) = definition(stored * 0.05), output
    np.testing.assert_allclose(run(kind, (stored * 0.05, np.float32), **settings), real, atol=1e-5)
    for rounding in ROUNDED:
        x = stored, Quant.per_tensor(0.05)
        found = run(kind, x, element=Quant.per_tensor(*output), rounding=rounding, **settings)
        np.testing.assert_allclose(found, real / scale + zero_point, atol=1)


@pytest.mark.parametrize(("dtype", "x"), [(np.int8, [-128, 0, 127]), (np.uint8, [0, 128, 255])])
def test_a_table_starts_at_the_lowest_stored_value(dtype, x):
    assert run(Table, (x, dtype), (np.arange(256) / 2, np.float32), element=np.float32).tolist() == [
        0,
        64,
        127.5,
    ]


def test_padding_in_pools():
    x = np.reshape([-10, -21], (1, 1, 2, 1)), Quant.per_tensor(1, 30)
    window = {"window": (1, 2), "pads": (0, 1, 0, 0)}
    assert run(MaxPool2D, x, **window).ravel().tolist() == [-10, -10]
    assert run(AvgPool2D, x, **window).ravel().tolist() == [-10, -16]
    assert run(AvgPool2D, x, count_pads=True, **window).ravel().tolist() == [10, -16]
    assert run(AvgPool2D, (x[0], np.float32), count_pads=True, **window).ravel().tolist() == [-5, -15.5]


def test_pad_takes_any_float():
    assert run(Pad, ([1], np.float32), before=[1], after=[0], value=-np.inf).tolist() == [-np.inf, 1]


def test_a_quantised_axis_moves_with_a_transpose():
    quant = Quant.per_axis([1, 2], 0)
    assert run(Transpose, ([[3], [4]], quant), element=quant.with_axis(1), permutation=[1, 0]).tolist() == [
        [3, 4]
    ]


def test_fixed_point_functions_are_near_the_real_ones():
    raw = np.linspace(1 - 2**31, 2**31 - 1, 4001).astype(np.int64)
    positive, q4 = np.abs(raw), raw / 2**27
    for found, expected in [
        (fixed_functions.exp_of_negative(-positive, 5), np.exp(-positive / 2**26)),
        (fixed_functions.one_over_one_plus(positive), 1 / (1 + positive / 2**31)),
        (fixed_functions.logistic(raw, 4), 1 / (1 + np.exp(-q4))),
        (fixed_functions.tanh(raw, 4), np.tanh(q4)),
    ]:
        np.testing.assert_allclose(found / 2**31, expected, atol=1e-6)
