"""Random integer programs give exactly what NumPy gives."""

import numpy as np
import pytest

from irc_compiler.api.numpy_function import compile_numpy_function, trace
from irc_compiler.ir.core.verify import verify_module
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.text import parse_module, print_module
from support.backends import assert_same, run_on
from support.numpy_programs import assert_as_numpy, quietly, random_program, random_samples


def case(seed):
    rng = np.random.default_rng(seed)
    samples = random_samples(rng, [(3, 3), [(3, 3), (3,), (3, 1)][seed % 3]], count=16)
    source, function = random_program(rng, samples[0])
    print(source, [(x.dtype, x.min(), y.max()) for x, y in zip(*samples[:2], strict=True)])
    return function, samples


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(30))
def test_interpreter_and_host(seed):
    function, samples = case(seed)
    traced, compiled = trace(function, *samples[0]), compile_numpy_function(function, samples[:10])
    graph = parse_module(print_module(compiled.graph))
    verify_module(graph)
    for sample in samples:
        expected = quietly(function, *sample)
        assert_as_numpy(traced(*sample), expected)
        assert_same(interpret(graph, sample), expected)
        assert_as_numpy(compiled(*sample), expected)


@pytest.mark.parametrize("seed", range(1000, 1004))
def test_sanitized_c(seed):
    function, samples = case(seed)
    graph = compile_numpy_function(function, samples[:10]).graph
    assert_same(run_on(graph, "c", list(samples[-1])), quietly(function, *samples[-1]))
