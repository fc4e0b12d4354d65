"""The rewrites of backward graphs leave results unchanged. The cases are those of the lit tests."""

from pathlib import Path

import numpy as np
import pytest

from irc_compiler.ir.core.function import new_module
from irc_compiler.ir.core.verify import verify_module
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.text import parse_module
from irc_compiler.passes.manager import PassManager, Registry
from irc_compiler.passes.training.backward import PASSES
from support.backends import assert_same, random_arguments, run_on

LIT = Path(__file__).parents[3] / "lit_tests" / "passes" / "training"


def cases(name):
    return [
        new_module([function.clone()]) for function in parse_module((LIT / f"{name}.mlir").read_text()).ops
    ]


@pytest.mark.parametrize("name", PASSES)
def test_results_are_unchanged(name):
    for module in cases(name):
        inputs = random_arguments(module)
        expected = interpret(module, inputs)
        assert_same(run_on(module, "host", inputs), expected, 1e-5)
        PassManager([Registry.default()[name]()]).run(module)
        verify_module(module)
        assert_same(interpret(module, inputs), expected, 1e-6)


@pytest.mark.parametrize("target", ["host", "c", "cortex-m4"])
def test_normalising_zeros_and_what_is_not_finite(target):
    module = cases("fuse-gradient-normalization")[0]
    (x,) = random_arguments(module)
    x[0], x[1, 0], x[2, 1], x[3] = 0, np.inf, np.nan, x[3] * 1e37
    assert_same(run_on(module, target, [x]), interpret(module, [x]))
