"""Holding the Helium kernels to the interpreter."""

import numpy as np

from irc_compiler.backends.runner import run_c
from irc_compiler.ir.core.function import main_function
from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.interpreter import interpret
from support.backends import SANITIZED, STRICT, assert_same, keep_to_kernels, lower, random_arguments
from support.needs import need_tool


def keep_to_helium_kernels(monkeypatch):
    keep_to_kernels(monkeypatch, "helium_")


def assert_exact(layers, inputs=None):
    need_tool("arm-none-eabi-gcc")
    need_tool("qemu-system-arm")
    module = layers.finish()
    specs = [spec_of(argument) for argument in main_function(module).args]
    extremes = [[np.full(spec.shape, spec.range[end], spec.dtype) for spec in specs] for end in (0, 1)]
    runs = [inputs or random_arguments(module), *extremes]
    expected = [interpret(module, run) for run in runs]
    program = lower(module, "cortex-m55")
    emulated = run_c(program, runs, flags=STRICT)
    portable = run_c(program, runs, target="c", compiler=need_tool("gcc"), flags=[*SANITIZED, "-O0"])
    for found, wanted in zip(emulated.outputs + portable.outputs, expected * 2, strict=True):
        assert_same(found, wanted)
