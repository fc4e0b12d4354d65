"""`fuse-qdq` keeps results. The lit tests' scales are powers of two, so floats are exact there too."""

import pytest

from irc_compiler.ir.graph.interpreter import interpret
from support.backends import run_on
from support.execution import assert_same, inputs_for, lit_functions, lit_module, run_passes


@pytest.mark.sweep
@pytest.mark.parametrize(("name", "function"), lit_functions("fuse-qdq"))
def test_results_are_kept(name, function):
    module = lit_module(name, function)
    fused = run_passes(module.clone(), name)
    for seed in range(10):
        inputs = inputs_for(module, seed)
        assert_same(interpret(fused, inputs), interpret(module, inputs))
    if function != "also_needed_as_float":
        assert_same(run_on(fused, "host", inputs), interpret(module, inputs))
