"""The host's instruction sets beyond AVX2. Each runs natively where the CPU has it."""

import subprocess

import numpy as np
import pytest

from irc_compiler.backends.c import emit_header
from irc_compiler.backends.llvm.jit import JitProgram
from irc_compiler.backends.llvm.machine import compile_object
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.linear import Conv2D, Dense, DepthwiseConv2D
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.passes.codegen.targets import find_target
from irc_compiler.passes.codegen.targets.host.features import (
    architecture_of,
    detected_features,
    host_architecture,
)
from support import float_layers
from support.backends import assert_same, from_tflite, lower, random_arguments
from support.hosts import run_on_any_host
from support.int8_layers import dense, linear_layer
from support.needs import need_tool
from support.packed_layers import add_layer
from support.random_models import random_model
from support.reference import random_inputs, run_tflm

SAME = {"pads": (1, 1, 1, 1)}
INT8_INSTRUCTIONS = {
    "avxvnni": [r"{vex} vpdpbusd %ymm", "vpshufb"],
    "avx512bw": ["vpmaddwd %zmm", "vpackssdw %zmm", "vpacksswb %zmm", "vpshufb %zmm"],
    "avx512vnni": ["vpdpbusd %zmm", "vpackssdw %zmm", "vpshufb %zmm"],
    "neon": ["smull2", "addp", "sqxtn", "tbl"],
    "dotprod": ["sdot", "sqxtn", "tbl"],
}
SATURATING = ["vpmaddubsw", "vpdpbusds", "vpdpwssds", "vpadds", "sqdml", "sqadd"]


def disassembly(program, folder):
    architecture = architecture_of(program.model.features.split("+"))
    tool = "objdump" if architecture == host_architecture() else f"{architecture}-linux-gnu-objdump"
    (folder / "model.o").write_bytes(compile_object(program))
    listing = subprocess.check_output([need_tool(tool), "-d", "--no-show-raw-insn", folder / "model.o"])
    return " ".join(listing.decode().split())


@pytest.mark.sweep
@pytest.mark.parametrize("features", INT8_INSTRUCTIONS)
def test_int8_layers_use_the_instructions_and_are_exact(features, tmp_path):
    model = ModelBuilder()
    layers = [
        (Conv2D, (1, 4, 5, 3), (19, 3, 3, 3), SAME, "i8", "tflite"),
        (Conv2D, (1, 3, 3, 6), (18, 2, 3, 3), {"groups": 2, **SAME}, "i8", "accumulator"),
        (DepthwiseConv2D, (1, 7, 4, 35), (1, 5, 2, 35), {"strides": (2, 1), **SAME}, "i8", "tflite"),
        (Dense, (1, 13), (21, 13), {}, "table4", "tflite"),
        (Dense, (2, 13), (17, 13), {}, "affine8", "tflite"),
        (Dense, (1, 77), (3, 77), {}, "i8", "tflite"),
    ]
    module = model.finish({f"y{i}": add_layer(model, *layer) for i, layer in enumerate(layers)})
    program, inputs = lower(module, features=features), random_arguments(module)
    code = disassembly(program, tmp_path)
    assert [wanted for wanted in INT8_INSTRUCTIONS[features] if wanted not in code] == []
    assert [unwanted for unwanted in SATURATING if unwanted in code] == []
    assert ("zmm" in code) == features.startswith("avx512")
    assert_same(run_on_any_host(program, inputs), interpret(module, inputs))


@pytest.mark.parametrize("features", ["avxvnni", "avx512vnni", "dotprod"])
def test_the_largest_products_of_bytes(features):
    weights = np.resize(np.array([-128, 127], np.int8), (64, 16)).T.copy()
    multipliers = np.full(16, 100 / (255 * 128 * 64))
    module = linear_layer(Dense, (2, 64), weights, multipliers=multipliers, zero_points=(127, 0))
    inputs = [np.repeat(np.array([[-128], [127]], np.int8), 64, 1)]
    assert_same(run_on_any_host(lower(module, features=features), inputs), interpret(module, inputs))


@pytest.mark.parametrize("features", ["avx512vnni", "dotprod"])
def test_a_random_model_equals_the_reference(features):
    model = random_model(3, ["CONV_2D", "DEPTHWISE_CONV_2D", "ADD", "MAX_POOL_2D", "AVERAGE_POOL_2D"])
    inputs, program = random_inputs(model, 3), lower(from_tflite(model), features=features)
    assert_same(run_on_any_host(program, inputs), run_tflm(model, inputs))


@pytest.mark.parametrize(("features", "instructions"), [("avx512bw", ["vfmadd", "zmm"]), ("neon", ["fmla"])])
def test_float_layers(features, instructions, tmp_path):
    module = float_layers.model_of(
        [
            float_layers.convolution((1, 4, 7, 3), 17, **SAME),
            float_layers.depthwise((1, 4, 5, 17), **SAME),
            float_layers.dense((2, 33), 5, constant=False),
        ]
    )
    program, inputs = lower(module, features=features), random_arguments(module)
    code = disassembly(program, tmp_path)
    assert all(instruction in code for instruction in instructions)
    assert_same(run_on_any_host(program, inputs), interpret(module, inputs), 2e-6)


def test_the_header_leaves_room_for_the_widest_read_past_a_tensor():
    program = lower(dense((1, 1), 16), features="avx512vnni")
    assert f"_ARENA_BYTES {program.model.arena_bytes + 128}\n" in emit_header(program)


def test_a_feature_brings_those_that_it_builds_on():
    assert find_target("host", "dotprod").features == {"neon", "dotprod"}
    assert find_target("host", "avx512vnni").features >= {"avx2", "fma", "avx512vl", "avx512bw"}


def test_features_of_two_architectures_are_refused():
    with pytest.raises(IrcError, match="both aarch64 and x86_64"):
        find_target("host", "avx2+neon")


def test_code_for_another_architecture_is_not_loaded():
    foreign = "avx2" if "neon" in detected_features() else "neon"
    with pytest.raises(IrcError, match=f"lacks: {foreign}"):
        JitProgram(lower(dense((1, 4), 4), features=foreign))


@pytest.mark.parametrize(
    ("simd", "expected"),
    [
        ({"baseline": ["NEON", "ASIMD"]}, {"neon"}),
        ({"baseline": ["NEON", "ASIMD"], "found": ["ASIMDHP", "ASIMDDP"]}, {"neon", "dotprod"}),
    ],
)
def test_detection_on_arm(monkeypatch, simd, expected):
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    monkeypatch.setattr(np, "show_config", lambda mode: {"SIMD Extensions": simd})
    assert detected_features.__wrapped__() == expected
