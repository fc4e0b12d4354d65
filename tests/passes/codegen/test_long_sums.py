"""Float sums keep their accuracy at any length. Equal terms are the worst case: their errors all agree."""

import numpy as np
import pytest

from irc_compiler.ir.core.types import Spec
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.linear import Conv2D, Dense, DepthwiseConv2D
from irc_compiler.ir.graph.pool import AvgPool2D
from irc_compiler.ir.graph.products import ConvTranspose2D, MatMul
from irc_compiler.ir.graph.reduce import Mean, Softmax, Sum
from irc_compiler.ir.graph.rowwise import CumSum, LogSoftmax, Normalize
from irc_compiler.ir.graph.shape import Reshape, Transpose
from irc_compiler.ir.text import print_module
from support.backends import run_on
from support.execution import run_passes

BACKENDS = ["interpreter", "host", "c", "cortex-m4"]
TERM = np.float32(0.1727876)


def run(backend, build, *inputs, **options):
    b = ModelBuilder()
    outputs = build(b, *(b.input(f"x{i}", Spec.of(x.shape, x.dtype)) for i, x in enumerate(inputs)))
    module = b.finish({f"y{i}": y for i, y in enumerate(outputs)})
    return (
        interpret(module, inputs) if backend == "interpreter" else run_on(module, backend, inputs, **options)
    )


def terms(*shape):
    return np.full(shape, TERM)


@pytest.mark.parametrize("backend", BACKENDS)
def test_reductions_and_pools(backend):
    def build(b, x):
        return [
            b.add(Sum, x, axes=(0, 1, 2, 3)),
            b.add(Sum, x, axes=(1, 2)),
            b.add(Sum, x, axes=(1, 3)),
            b.add(Mean, x, axes=(1, 2)),
            b.add(AvgPool2D, x, window=(1300, 7), pads=(1, 1, 0, 0)),
        ]

    found = run(backend, build, terms(1, 1301, 7, 3))
    for ours, count in zip(found, [1301 * 21, 1301 * 7, 1301 * 3, 1, 1], strict=True):
        np.testing.assert_allclose(ours, float(TERM) * count, 1e-6)


@pytest.mark.sweep
@pytest.mark.parametrize("backend", BACKENDS)
def test_blocks_take_each_term_once(backend):
    x = np.random.default_rng(0).integers(-99, 99, (531, 3, 35)).astype(np.float32)
    every = [(0,), (0, 2), (0, 1, 2)]
    found = run(backend, lambda b, x: [b.add(Sum, x, axes=axes) for axes in every], x)
    for ours, axes in zip(found, every, strict=True):
        np.testing.assert_array_equal(ours, x.sum(axes))


@pytest.mark.parametrize("backend", BACKENDS)
def test_cumulative_sums_with_and_without_infinities(backend):
    x = terms(3, 10_000)
    x[1, 700], x[2, 700:702] = np.inf, 3e38
    (found,) = run(backend, lambda b, x: [b.add(CumSum, x)], x)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(found, x.cumsum(-1, np.float64).astype(np.float32), 2e-7)


@pytest.mark.parametrize("backend", BACKENDS)
def test_softmax_of_long_rows(backend):
    def build(b, x):
        rows = b.add(Transpose, x, permutation=(1, 0))  # NumPy sums strided rows one term at a time
        return [b.add(Softmax, rows), b.add(LogSoftmax, rows)]

    x = -terms(20_003, 2)
    x[0] = 0
    shares = np.exp(x.T.astype(np.float64))
    shares /= shares.sum(-1, keepdims=True)
    for ours, expected in zip(run(backend, build, x), [shares, np.log(shares)], strict=True):
        np.testing.assert_allclose(ours, expected, 2e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("length", [50, 20_000])
def test_normalising_rows_far_from_zero(backend, length):
    x = np.random.default_rng(0).normal(101_325, 0.5, (2, length)).astype(np.float32)
    (found,) = run(backend, lambda b, x: [b.add(Normalize, x, epsilon=1e-5)], x)
    centred = x - x.mean(-1, np.float64, keepdims=True)
    np.testing.assert_allclose(found, centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5), 0, 1e-5)


@pytest.mark.parametrize(("backend", "tuned"), [("host", False), *((name, True) for name in BACKENDS[1:])])
def test_long_dot_products(backend, tuned):
    n = 12_000

    def build(b, x):
        def shaped(*shape):
            return b.add(Reshape, x, shape=shape)

        def ones(*shape):
            return b.constant(np.ones(shape, np.float32))

        return [
            b.add(Dense, x, ones(2, n)),
            b.add(MatMul, x, ones(2, 1, n), transposed=True),
            b.add(Conv2D, shaped(1, n, 1, 1), ones(1, n, 1, 1)),
            b.add(Conv2D, shaped(1, 40, 30, 10), ones(2, 40, 30, 10)),
            b.add(DepthwiseConv2D, shaped(1, 1, n // 2, 2), ones(1, 1, n // 2, 2)),
            b.add(ConvTranspose2D, shaped(1, 1, 1, n), ones(1, 1, 1, n)),
            b.add(MatMul, x, x, transposed=True),
            b.add(MatMul, x, shaped(n, 1)),
        ]

    found = run(backend, build, terms(1, n), tuned=tuned)
    for ours, factor in zip(found, [1, 1, 1, 1, 0.5, 1, TERM, TERM], strict=True):
        np.testing.assert_allclose(ours, float(TERM) * float(factor) * n, 5e-6)


@pytest.mark.parametrize(("backend", "tuned"), [("host", False), ("host", True), ("c", True)])
def test_a_large_bias_is_rounded_once(backend, tuned):
    rng = np.random.default_rng(0)
    x, w = (rng.normal(size=shape).astype(np.float32) for shape in [(8, 500), (16, 500)])
    bias = np.full(16, 1e6, np.float32)
    (found,) = run(backend, lambda b, x: [b.add(Dense, x, b.constant(w), b.constant(bias))], x, tuned=tuned)
    np.testing.assert_allclose(found, x.astype(np.float64) @ w.T + 1e6, 0, 0.51 * np.spacing(bias[0]))


@pytest.mark.parametrize("backend", ["host", "c"])
@pytest.mark.parametrize("image", [(2000, 2), (40, 500)])
def test_the_running_sum_of_a_stream(backend, image):
    b = ModelBuilder()
    x = b.input("x", Spec.of((1, *image, 1), np.float32))
    wide = b.add(Conv2D, x, b.constant(np.ones((9, 1, 1, 1), np.float32)))
    module = b.finish({"y": b.add(Mean, wide, axes=(1, 2))})
    x = terms(1, *image, 1)
    (found,) = run_on(module, backend, [x], ram_budget=2 * x.nbytes)  # too little to hold the wide image
    np.testing.assert_allclose(found, TERM, 1e-6)


@pytest.mark.parametrize(("length", "blocked"), [(256, False), (10_000, True)])
def test_only_long_sums_pay_and_none_takes_doubles(length, blocked):
    b = ModelBuilder()
    x = b.input("x", Spec.of([length], np.float32))
    module = b.finish({"sum": b.add(Sum, x, axes=(0,)), "running": b.add(CumSum, x)})
    text = print_module(run_passes(module, "compile{target=cortex-m4}"))
    assert ("%block" in text) == ("%lost" in text) == blocked
    assert "f64" not in text
