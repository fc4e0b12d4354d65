"""Each rewriting pass leaves results as they were, by the interpreter."""

import numpy as np
import pytest

from irc_compiler.ir.core.function import input_names, main_function, output_names, outputs_of
from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.numerics.real import dequantize, quantize
from irc_compiler.ir.text import parse_module, print_module
from support.execution import (
    BENCHMARKS,
    OPTIMIZE,
    assert_same,
    benchmark,
    inputs_for,
    lit_functions,
    lit_module,
    random_tflite,
    run_passes,
)
from support.random_graphs import rewrite_graph

PASSES = sorted(set(OPTIMIZE.split(",")))


def body(module):
    return list(main_function(module).body.ops)[:-1]


def assert_results_stay(module, pipeline, samples=2):
    inputs = [inputs_for(module, seed) for seed in range(samples)]
    expected = [interpret(module, sample) for sample in inputs]
    run_passes(module, pipeline)
    for sample, outputs in zip(inputs, expected, strict=True):
        assert_same(interpret(module, sample), outputs)


@pytest.mark.sweep
@pytest.mark.parametrize(("name", "function"), lit_functions(*PASSES))
def test_lit_cases_keep_their_results(name, function):
    module = lit_module(name, function)
    inputs = inputs_for(module)
    expected = interpret(module, inputs)
    for found, wanted in zip(interpret(run_passes(module, name), inputs), expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-6)
        else:
            assert_same([found], [wanted])


@pytest.mark.sweep
@pytest.mark.parametrize("name", PASSES)
def test_each_pass_alone_on_random_graphs(name):
    changed = 0
    for seed in range(20):
        module = rewrite_graph(seed)
        if name != "dce":
            run_passes(module, "dce")
        before = body(module)
        assert_results_stay(module, name)
        changed += body(module) != before
        assert all(op.layer for op in body(module)), seed
    assert changed, "the graphs never gave this pass anything to do"


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(40))
def test_all_passes_on_random_graphs(seed):
    module = run_passes(rewrite_graph(100 + seed), "dce")
    linear_layers = {op.layer for op in body(module) if isinstance(op, Linear)}
    assert_results_stay(module, OPTIMIZE)
    assert {op.layer for op in body(module) if isinstance(op, Linear)} == linear_layers
    text = print_module(module)
    assert print_module(parse_module(text)) == text


@pytest.mark.parametrize("seed", range(30))
def test_all_passes_on_random_tflite_models(seed, tmp_path):
    assert_results_stay(random_tflite(seed, tmp_path), OPTIMIZE)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_all_passes_on_benchmark_models(name):
    module = benchmark(name)
    assert_results_stay(module, OPTIMIZE, samples=1)
    assert all(op.layer for op in body(module) if op.operands)


def assert_only_the_boundary_goes(module):
    function, inputs = main_function(module), inputs_for(module)
    names, expected = (input_names(function), output_names(function)), interpret(module, inputs)
    run_passes(module, "strip-float-boundary")
    stored = [
        x if x.dtype == spec.dtype else quantize(x, spec.q, "tflite").astype(spec.dtype)
        for x, spec in zip(inputs, map(spec_of, function.args), strict=True)
    ]
    outputs = zip(interpret(module, stored), outputs_of(function), expected, strict=True)
    found = [
        y if y.dtype == wanted.dtype else dequantize(y, spec_of(value).q) for y, value, wanted in outputs
    ]
    assert_same(found, expected)
    assert (input_names(function), output_names(function)) == names


@pytest.mark.parametrize(("name", "function"), lit_functions("strip-float-boundary"))
def test_strip_float_boundary_on_lit_cases(name, function):
    assert_only_the_boundary_goes(lit_module(name, function))


@pytest.mark.parametrize("source", [*range(12), *BENCHMARKS])
def test_strip_float_boundary_leaves_no_float(source):
    module = benchmark(source) if source in BENCHMARKS else rewrite_graph(source)
    assert_only_the_boundary_goes(module)
    function = main_function(module)
    assert not any(spec_of(value).is_float for value in (*function.args, *outputs_of(function)))
