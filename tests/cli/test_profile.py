"""`irc profile`, and a guard on each Cortex-M kernel's emulated instruction count.

After a deliberate change to a kernel, this rewrites the counts:

    PYTHONPATH=tests python tests/cli/test_profile.py
"""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from irc_compiler.backends.profiling.timed import profile_on_host
from irc_compiler.backends.profiling.traced import profile_emulated
from irc_compiler.backends.runner import run_c
from irc_compiler.cli.main import main
from irc_compiler.ir.core.types import Quant, Spec
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.elementwise import Add
from irc_compiler.ir.graph.linear import Conv2D, Dense, DepthwiseConv2D
from irc_compiler.ir.graph.pool import AvgPool2D, MaxPool2D
from irc_compiler.ir.graph.shape import Reshape
from support.backends import lower, random_arguments
from support.needs import missing, need_tool

COUNTS = Path(__file__).with_name("instruction_counts.json")
STROKES = str(Path(__file__).parents[2] / "examples/strokes/strokes.mlir")
TARGETS = ["cortex-m0", "cortex-m4", "cortex-m55"]
TOLERANCE = 0.03


def typical_layers():
    rng, b = np.random.default_rng(0), ModelBuilder()
    rectified, signed = Quant.per_tensor(0.02, -128), Quant.per_tensor(0.04, 3)

    def linear(name, kind, x, shape, element=rectified, **settings):
        b.layer, axis = name, kind.channel_axis
        weights = b.constant(
            rng.integers(-127, 128, shape), Quant.per_axis(rng.uniform(1e-3, 3e-3, shape[axis]), axis)
        )
        bias = b.constant(rng.integers(-999, 999, shape[axis]), np.int32)
        return b.add(kind, x, weights, bias, element=element, **settings)

    x = b.input("x", Spec.of([1, 24, 24, 3], signed))
    x = linear("first convolution", Conv2D, x, (16, 3, 3, 3), strides=(2, 2), pads=(0, 0, 1, 1))
    skip = linear("3x3 convolution", Conv2D, x, (16, 3, 3, 16), signed, pads=(1,) * 4)
    x = linear("widening", Conv2D, skip, (48, 1, 1, 16))
    x = linear("3x3 depthwise", DepthwiseConv2D, x, (1, 3, 3, 48), pads=(1,) * 4)
    x = linear("narrowing", Conv2D, x, (16, 1, 1, 48), Quant.per_tensor(0.03, -9))
    b.layer = "add"
    x = b.add(Add, x, skip, element=Quant.per_tensor(0.05, 1))
    b.layer = "max pool"
    x = b.add(MaxPool2D, x, window=(2, 2), strides=(2, 2))
    x = linear("5x5 depthwise", DepthwiseConv2D, x, (1, 5, 5, 16), pads=(2,) * 4)
    b.layer = "average pool"
    x = b.add(AvgPool2D, x, window=(3, 3), strides=(3, 3))
    return b.finish({"y": linear("dense", Dense, b.add(Reshape, x, shape=(1, 64)), (96, 64), signed)})


def profiled(target, **options):
    need_tool("arm-none-eabi-gcc"), need_tool("qemu-system-arm")
    module = typical_layers()
    program, inputs = lower(module, target, **options), random_arguments(module)
    return profile_emulated(program.model.parent_op(), inputs), program, inputs


def counts_on(target):
    return {layer.layer: layer.instructions for layer in profiled(target, ram_budget=1 << 20)[0]}


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_no_kernel_has_grown(target):
    recorded = json.loads(COUNTS.read_text())
    version = subprocess.check_output([need_tool("arm-none-eabi-gcc"), "-dumpversion"], text=True).strip()
    if version != recorded["gcc"]:
        missing(f"the counts are for gcc {recorded['gcc']}, not {version}")
    found = counts_on(target)
    assert found.keys() == recorded[target].keys()
    assert {name: n for name, n in found.items() if n > recorded[target][name] * (1 + TOLERANCE)} == {}


@pytest.mark.slow
def test_streamed_layers_add_up_to_the_whole_run():
    layers, program, inputs = profiled("cortex-m4", optimize="ram")
    whole = run_c(program, [inputs]).figures.instructions
    assert 0.97 * whole < sum(layer.instructions for layer in layers) < 1.01 * whole
    assert sum(layer.macs for layer in layers) == program.model.macs
    assert all(layer.instructions < layer.cycles < 2 * layer.instructions for layer in layers)


@pytest.mark.slow
def test_the_host_times_every_layer():
    module = typical_layers()
    layers = profile_on_host(lower(module).model.parent_op(), random_arguments(module))
    assert [layer.layer for layer in layers] == list(json.loads(COUNTS.read_text())["cortex-m4"])


def test_the_command_prints_a_row_for_each_layer(capsys):
    assert main(["profile", STROKES]) == 0
    header, *rows, total = capsys.readouterr().out.splitlines()
    assert "microseconds" in header and total.split()[2] == "2,304"
    assert [row.split()[-1] for row in rows] == ["'filters'", "'strongest'", "'compare'"]


if __name__ == "__main__":
    gcc = subprocess.check_output(["arm-none-eabi-gcc", "-dumpversion"], text=True).strip()
    COUNTS.write_text(json.dumps({"gcc": gcc} | {t: counts_on(t) for t in TARGETS}, indent=2) + "\n")
