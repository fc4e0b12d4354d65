"""Hands a program and its inputs to the harness, and reads its outputs back."""

import struct
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from irc_compiler.backends.c import emit_c, emit_header
from irc_compiler.backends.runner.boards import BOARDS
from irc_compiler.backends.runner.emulated import EmulatedFigures, run_emulated
from irc_compiler.backends.runner.native import run_natively
from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.loop.program import Program
from irc_compiler.ir.types import Array


@dataclass(frozen=True)
class RunResult:
    outputs: list[list[Array]]
    """One list for each run."""
    figures: EmulatedFigures | None
    """None unless the code ran in the emulator."""


def run_c(
    program: Program,
    runs: Sequence[Sequence[Array]],
    *,
    target: str | None = None,
    compiler: str | None = None,
    flags: Sequence[str] = (),
    timeout: float = 600,
) -> RunResult:
    """Build the program's C, call `model_init` once, then run each list of inputs in turn on one arena.

    `target` is where to run, and defaults to the program's. Any program runs on `c`, which is this machine.
    `flags` follow `-O2`. `timeout` is in seconds, for all of the runs together.
    """
    target = target or program.model.target
    if target != "c" and target not in BOARDS:
        raise IrcError(f"C cannot be run on {target!r}; the choices are c, {', '.join(BOARDS)}")
    request = _request(program, runs)
    with tempfile.TemporaryDirectory(prefix="irc-") as name:
        folder = Path(name)
        (folder / "model.h").write_text(emit_header(program))
        (folder / "model.c").write_text(emit_c(program))
        (folder / "inputs.bin").write_bytes(request)
        figures = None
        if target == "c":
            run_natively(folder, compiler, flags, timeout)
        else:
            figures = run_emulated(program, target, folder, compiler, flags, timeout)
        with (folder / "outputs.bin").open("rb") as file:
            specs = [port.spec for port in program.outputs]
            outputs = [[np.fromfile(file, s.dtype, s.size).reshape(s.shape) for s in specs] for _ in runs]
    return RunResult(outputs, figures)


def _request(program: Program, runs: Sequence[Sequence[Array]]) -> bytes:
    """The contents of inputs.bin, which harness.c describes."""
    sizes = [port.spec.bytes for port in (*program.inputs, *program.outputs)]
    parts = [struct.pack(f"<{1 + len(sizes)}I", len(runs), *sizes)]
    for inputs in runs:
        if len(inputs) != len(program.inputs):
            raise IrcError(f"the model takes {len(program.inputs)} inputs, found {len(inputs)}")
        for port, array in zip(program.inputs, inputs, strict=True):
            if (array.shape, array.dtype) != (port.spec.shape, port.spec.dtype):
                found = f"{array.dtype}{list(array.shape)}"
                raise IrcError(f"input {port.label!r} must be {port.spec}, found {found}")
            parts.append(array.tobytes())
    return b"".join(parts)
