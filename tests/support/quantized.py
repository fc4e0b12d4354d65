"""Quantises graphs, and checks what every quantised graph should satisfy."""

import re
import subprocess

import numpy as np

from irc_compiler.backends.c import emit_c, emit_header
from irc_compiler.ir.core.function import input_names, main_function
from irc_compiler.ir.core.verify import verify_module
from irc_compiler.passes.manager import PassManager
from irc_compiler.passes.pipelines.quantize import Quantize
from support.backends import lower
from support.needs import need_tool


def quantized(module, inputs, folder, **options):
    """A quantised copy. `inputs` has the stacked samples of each input."""
    path, copy = folder / "samples.npz", module.clone()
    np.savez(path, **dict(zip(input_names(main_function(module)), inputs, strict=True)))
    PassManager([Quantize(data=str(path), **options)]).run(copy)
    verify_module(copy)
    return copy


def decibels(expected, found):
    expected, found = np.asarray(expected, np.float64), np.asarray(found, np.float64)
    return 10 * np.log10((np.square(expected).sum() + 1e-30) / (np.square(found - expected).sum() + 1e-40))


def assert_integer_only(module, folder):
    """Without its boundary conversions, the C names no float type, and needs no soft-float routine."""
    program = lower(module, "cortex-m0", quantized_io=True)
    (folder / "model.h").write_text(emit_header(program))
    (folder / "model.c").write_text(source := emit_c(program))
    assert not re.search(r"\b(float|double)\b", re.sub(r"/\*.*?\*/", "", source, flags=re.S))
    flags = ["-mcpu=cortex-m0", "-mthumb", "-O1", "-c", "model.c"]
    subprocess.run([need_tool("arm-none-eabi-gcc"), *flags], cwd=folder, check=True)
    symbols = subprocess.check_output([need_tool("arm-none-eabi-nm"), "-u", "model.o"], cwd=folder, text=True)
    assert not re.search(r"__aeabi_(c?[fd]|u?[il]2[fd])", symbols)
