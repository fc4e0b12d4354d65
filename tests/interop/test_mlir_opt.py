"""The generic form goes through LLVM's mlir-opt and comes back the same."""

import shutil
import subprocess

import numpy as np
import pytest

from irc_compiler.backends.exporters import CExporter
from irc_compiler.ir.core.types import ELEMENT_TYPES, Quant, Spec
from irc_compiler.ir.core.verify import verify_module
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.elementwise import Add
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.loop.program import Program
from irc_compiler.ir.text import parse_module, print_module
from irc_compiler.passes.manager import PassManager
from support.backends import assert_same, random_arguments, run_jit
from support.execution import benchmark, run_passes
from support.needs import need_tool
from support.sample_modules import SAMPLES, float_network, stages

FORMS = [["--mlir-print-debuginfo"], ["--mlir-print-op-generic"], ["--canonicalize", "--cse"]]


def through_mlir_opt(module, flags=()):
    tool = shutil.which("mlir-opt-19") or need_tool("mlir-opt")
    text = print_module(module, generic=True)
    done = subprocess.run(
        [tool, "--allow-unregistered-dialect", *flags], input=text, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr[:1000]
    returned = parse_module(done.stdout)
    verify_module(returned)
    return returned


def assert_comes_back(module, forms=FORMS):
    for flags in forms:
        returned = through_mlir_opt(module, flags)
        assert module.is_structurally_equivalent(returned), flags
    return returned


def c_without_value_names(lowered):
    """mlir-opt numbers the values anew, and C's local variables are named after them."""
    for op in lowered.walk():
        for value in [*op.results, *(arg for region in op.regions for arg in region.block.args)]:
            value.name_hint = None
    return CExporter().export(lowered)


@pytest.mark.sweep
@pytest.mark.parametrize("name", SAMPLES)
def test_every_stage_comes_back(name):
    graph, planned, lowered = (module for module, _ in stages(SAMPLES[name](), target="cortex-m4"))
    inputs = random_arguments(graph)
    assert_same(interpret(assert_comes_back(graph), inputs), interpret(graph, inputs))
    assert_comes_back(planned)
    returned = assert_comes_back(lowered, FORMS[2:])
    assert c_without_value_names(returned) == c_without_value_names(lowered)


def test_compiling_goes_on_from_every_stage():
    module = SAMPLES["int8"]()
    inputs = random_arguments(module)
    for stage, remaining in stages(module, target="host"):
        returned = through_mlir_opt(stage, ["--mlir-print-op-generic", "--mlir-print-debuginfo"])
        PassManager(remaining).run(returned)
        assert_same(run_jit(Program.of(returned), inputs), interpret(module, inputs))


def test_a_real_model_gives_the_same_c():
    module = benchmark("micro_speech")
    direct, returned = (run_passes(m, "compile{target=c}") for m in (module, assert_comes_back(module)))
    assert c_without_value_names(returned) == c_without_value_names(direct)


def test_calibration_and_quantisation_come_back(tmp_path):
    np.save(data := tmp_path / "x.npy", np.random.default_rng(0).normal(size=(8, 1, 6, 6, 2)).astype("f4"))
    assert_comes_back(run_passes(float_network(), f"keep-float,calibrate{{data={data}}}"))
    assert_comes_back(run_passes(float_network(), f"quantize{{data={data}}}"))


def awkward_floats():
    """mlir-opt has three spellings: six digits, all digits, and the bits in hexadecimal."""
    drawn = np.random.default_rng(0).integers(1, 0x7FF << 52, 100).view(np.float64)
    return [*map(float, drawn), *(2.0**n for n in range(-70, 70, 3)), 123456789012.0, 1e22, 5e-324, 0.1]


def test_quantisers_keep_every_bit():
    scales = awkward_floats()
    quants = [
        Quant.per_axis(scales, 0),
        Quant.per_tensor(16777216.0, -3),
        Quant((0.5,), (0,), limits=(-127, 127)),
        Quant((0.5,), (200,), signed=False, limits=(1, 254)),
        *(Quant.per_tensor(0.1, 1, bits, signed) for bits in (*range(2, 17), 32) for signed in (0, 1)),
    ]
    model = ModelBuilder()
    inputs = [model.input(f"x{n}", Spec.of([len(scales)], quant)) for n, quant in enumerate(quants)]
    assert_comes_back(model.finish({f"y{n}": x for n, x in enumerate(inputs)}))


def test_float_properties_keep_every_bit():
    model = ModelBuilder()
    x = model.input("x", Spec.of([1], np.float64))
    for bound in [*awkward_floats(), np.inf]:
        x = model.add(Add, x, x, clamp=(-bound, bound))
    assert_comes_back(model.finish({"y": x}))


def test_constants_keep_every_byte():
    """Short, long and splat data each have a spelling, and floats here include NaNs with payloads."""
    rng, model, constants = np.random.default_rng(0), ModelBuilder(), []
    model.input("unused", Spec.of([1], np.int8))
    for dtype in ELEMENT_TYPES:
        for size in (1, 3, 300):
            count, top = size * dtype.itemsize, 1 if dtype.kind == "b" else 255
            for data in (rng.integers(0, top + 1, count), np.zeros(count), np.full(count, top)):
                constants.append(model.constant(data.astype(np.uint8).view(dtype)))
    constants.append(model.constant(np.float32([-0.0, np.inf, -np.inf, np.nan])))
    assert_comes_back(model.finish({f"y{n}": value for n, value in enumerate(constants)}))
