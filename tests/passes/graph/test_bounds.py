"""Interval analysis is sound, by brute force, and the passes that rest on it change no value."""

import itertools

import numpy as np
import pytest

from irc_compiler.frontends.numpy import trace
from irc_compiler.ir.core.function import main_function, outputs_of
from irc_compiler.ir.core.types import Quant, Spec
from irc_compiler.ir.graph.bounds import ASSUMED, write_bounds
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.functions import Div
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.linear import Dense
from irc_compiler.passes.graph.bounds.analysis import Interval, analyze
from irc_compiler.passes.graph.bounds.fuse import FuseTables
from irc_compiler.passes.graph.bounds.measure import measure_bounds
from irc_compiler.passes.graph.bounds.narrow import NarrowIntegers
from irc_compiler.passes.manager import PassManager
from support.backends import assert_same, random_arguments
from support.numpy_programs import random_program, random_samples

RANGES = [(-128, 127), (-128, -120), (-9, -1), (-5, 6), (-1, 0), (0, 0), (0, 9), (3, 3), (2, 17), (100, 127)]


def assert_sound(module, samples):
    bounds = analyze(main_function(module))

    def observe(value, array):
        assert bounds[value].holds(Interval.of_array(array)) or np.isnan(array).all(), value.owner
        assert bounds[value].nan or not np.isnan(array).any(), value.owner

    for sample in samples:
        interpret(module, sample, observe)


def every_pair(dtype):
    """For each pair of ranges, arrays that broadcast to all pairs of their values."""
    for ranges in itertools.product(RANGES, repeat=2):
        x, y = (np.resize(np.arange(low, high + 1), 256).astype(dtype) for low, high in ranges)
        yield [x[:, None], y]


def integer_rules(x, y):
    arithmetic = x + y, x - y, x * y, x // y, x % y, np.fmod(x, y), x ** (y & 127), x ** (y & 3)
    return *arithmetic, x & y, x | y, x ^ y, x << y, x >> y, np.minimum(x, y), np.maximum(x, y), abs(x - y)


def float_rules(x, y):
    a, b = x / 4, y.astype(np.float32)
    floats = a * b, a / b, a - b, np.exp(a) - b, np.log(a) + b, np.sin(a / b) * 9, abs(a + b), np.sqrt(a * b)
    return [each.astype(np.int32) for each in (*floats, np.clip(a / b, -3, 7), np.rint(np.tanh(a + b) * 5))]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("function", "dtype"),
    [(integer_rules, "int8"), (integer_rules, "uint8"), (integer_rules, "int64"), (float_rules, "int8")],
)
def test_every_pair_of_operands(function, dtype):
    samples = list(every_pair(dtype))
    module = trace(function, *samples[0]).module
    for sample in samples:
        for argument, array in zip(main_function(module).args, sample, strict=True):
            write_bounds(argument, ASSUMED, Interval.of_array(array))
        assert_sound(module, [sample])


def test_truncating_division():
    b = ModelBuilder()
    x, y = b.input("x", Spec.of([256, 1], np.int8)), b.input("y", Spec.of([256], np.int8))
    module = b.finish({"z": b.add(Div, x, y)})
    for sample in every_pair(np.int8):
        measure_bounds(module, [sample])
        assert_sound(module, [sample])


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(25))
def test_random_programs_before_and_after_each_pass(seed):
    rng = np.random.default_rng(seed)
    samples = random_samples(rng, [(3, 3), (3,)], count=20)
    samples += [(samples[0][0], samples[1][1]), (samples[1][0], samples[0][1])]
    module = trace(random_program(rng, samples[0])[1], *samples[0]).module
    measure_bounds(module, samples[:2])
    expected = [interpret(module, sample) for sample in samples]
    for passes in ([], [FuseTables()], [NarrowIntegers()]):
        PassManager(passes, verify_each=True).run(module)
        assert_sound(module, samples)
        for sample, outputs in zip(samples, expected, strict=True):
            assert_same(interpret(module, sample), outputs)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x - x // 4 * 4, (0, 3)),
        (lambda x: x @ np.array([[2, 1], [-3, 1]]), (-297, 198)),
        (lambda x: (x + 156).astype(np.int8).sum(), (-200, -2)),
    ],
)
def test_bounds_are_tight(function, expected):
    module = trace(function, np.array([0, 99])).module
    measure_bounds(module, [[np.array([0, 99])]])
    graph = main_function(module)
    assert analyze(graph)[outputs_of(graph)[0]].ends == expected


def test_quantised_accumulator():
    b = ModelBuilder()
    x = b.input("x", Spec.of([2], Quant.per_tensor(0.5, -128)))
    weights, bias = b.constant([[2, -3], [1, 1]], Quant.per_tensor(0.25, 0)), b.constant([10, -5], np.int32)
    module = b.finish({"y": (y := b.add(Dense, x, weights, bias, element=np.int32))})
    assert analyze(main_function(module))[y].ends == (10 - 3 * 255, 10 + 2 * 255)
    assert_sound(module, [random_arguments(module, seed) for seed in range(20)])


@pytest.mark.parametrize(
    ("low", "high", "bits"), [(0, 0, 1), (0, 255, 8), (-128, 127, 8), (-1, 128, 9), (-5, -2, 4)]
)
def test_bits(low, high, bits):
    assert Interval(low, high).bits == bits
