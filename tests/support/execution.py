"""Running passes, and running graphs before and after them."""

import re
from pathlib import Path

import numpy as np
import pytest

from irc_compiler import frontends
from irc_compiler.ir.core.function import main_function, new_module, outputs_of
from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.base import View
from irc_compiler.ir.graph.interpreter import evaluate_all, interpret
from irc_compiler.ir.schedule import plan
from irc_compiler.ir.text import parse_module
from irc_compiler.passes.manager.manager import PassManager
from support.needs import shared_model
from support.random_models import random_model

LIT_TESTS = Path(__file__).resolve().parents[2] / "lit_tests" / "passes"


def lit_text(pass_name):
    (path,) = LIT_TESTS.glob(f"*/{pass_name}.mlir")
    return path.read_text()


BENCHMARKS = (
    "anomaly",
    "kws",
    "mcunet_detection",
    "mcunet_vww",
    "micro_speech",
    "person_detect",
    "resnet8",
    "vww",
    "wakeword",
)
OPTIMIZE = (
    "dce,cse,fold-constants,canonicalize,fuse-bias,fuse-requantize,fuse-activation,"
    "unary-to-table,canonicalize,fuse-activation,fuse-padding,cse,fuse-top-k"
)


def run_passes(module, pipeline):
    PassManager.parse(pipeline, verify_each=True).run(module)
    return module


def benchmark(name):
    return frontends.load(shared_model(f"benchmark/{name}.tflite"))


def random_tflite(seed, folder):
    path = folder / f"{seed}.tflite"
    path.write_bytes(random_model(seed))
    return frontends.load(path)


def lit_functions(*passes):
    """A pytest parameter (pass, function name) for each function in these passes' lit tests."""
    return [
        pytest.param(name, function, id=f"{name}-{function}")
        for name in passes
        for function in re.findall(r"^func\.func @(\w+)", lit_text(name), re.M)
    ]


def lit_module(pass_name, function_name):
    module = parse_module(lit_text(pass_name))
    return new_module([op.clone() for op in module.ops if op.sym_name.data == function_name])


def inputs_for(module, seed=0):
    rng = np.random.default_rng(seed)

    def draw(spec):
        if spec.is_float:
            return rng.normal(0, 3, spec.shape).astype(spec.dtype)
        return np.asarray(rng.integers(*spec.range, spec.shape, spec.dtype, endpoint=True))

    return [draw(spec_of(argument)) for argument in main_function(module).args]


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def run_in_arena(module, inputs):
    """Interpret with every tensor held at its planned offset, and garbage everywhere else."""
    function, rng = main_function(module), np.random.default_rng(0)
    arena = rng.integers(0, 256, plan.arena_bytes(function), np.uint8)

    def place(value):
        spec, start = spec_of(value), plan.offset_of(value)
        return arena[start : start + spec.bytes].view(spec.dtype).reshape(spec.shape)

    def read(value):
        constant = plan.flash_constant(value)
        return constant.array.reshape(spec_of(value).shape) if constant else place(value).copy()

    for argument, array in zip(function.args, inputs, strict=True):
        place(argument)[...] = array
    for output in filter(plan.flash_constant, outputs_of(function)):
        place(output)[...] = read(output)
    for op in list(function.body.ops)[:-1]:
        if op.operands and not isinstance(op, View):
            scratch = arena[plan.scratch_offset(op) :][: plan.scratch_bytes(op)]
            scratch ^= 0x55
            arrays = evaluate_all(op, [read(operand) for operand in op.operands])
            for result, array in zip(op.results, arrays, strict=True):
                place(result)[...] = array
            scratch ^= 0x33
    return [place(output) for output in outputs_of(function)]


def assert_plan_runs(module, pipeline):
    inputs = inputs_for(module)
    expected = interpret(module, inputs)
    assert_same(run_in_arena(run_passes(module, f"{pipeline},check-memory-plan"), inputs), expected)
