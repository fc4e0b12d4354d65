"""Runs a host program for any CPU features: natively, under QEMU, or through portable definitions."""

import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from irc_compiler.backends.c import emit_header
from irc_compiler.backends.llvm.machine import compile_object
from irc_compiler.backends.runner.run import _request
from irc_compiler.backends.runner.tools import HARNESS
from irc_compiler.passes.codegen.targets.host.features import (
    architecture_of,
    detected_features,
    host_architecture,
)
from support.backends import run_jit
from support.needs import need_tool


def run_on_any_host(program, inputs):
    """In the truest way that this machine allows. It may change the program."""
    features = set(filter(None, program.model.features.split("+")))
    if features <= detected_features():
        return run_jit(program, inputs)
    if architecture_of(features) == "aarch64" != host_architecture():
        return run_aarch64(program, inputs)
    return run_definitions(program, inputs)


def run_definitions(program, inputs):
    """The same packing and tiles, with each intrinsic replaced by its body."""
    for function in program.functions:
        if function.intrinsic:
            function.intrinsic, function.inline = "", False
    program.model.features = "+".join(sorted(detected_features()))
    return run_jit(program, inputs)


def run_aarch64(program, inputs):
    """On a core that has the program's features and no later ones."""
    compiler, qemu = need_tool("aarch64-linux-gnu-gcc"), need_tool("qemu-aarch64")
    core = "cortex-a76" if "dotprod" in program.model.features else "cortex-a53"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.h").write_text(emit_header(program))
        (folder / "model.o").write_bytes(compile_object(program))
        one_run = struct.pack("<4If", 1, 0, 0, 0, 0)
        (folder / "inputs.bin").write_bytes(one_run + _request(program, [inputs], b""))
        sources = [HARNESS / "harness.c", HARNESS / "native.c", "model.o"]
        subprocess.run([compiler, "-static", "-I.", *sources, "-lm", "-o", "model"], cwd=folder, check=True)
        subprocess.run([qemu, "-cpu", core, "model"], cwd=folder, check=True, timeout=600)
        with (folder / "outputs.bin").open("rb") as file:
            specs = [port.spec for port in program.outputs]
            return [np.fromfile(file, spec.dtype, spec.size).reshape(spec.shape) for spec in specs]
