"""Persistent tensors: their order of use, their place, and saving them."""

import ctypes
import zlib

import numpy as np
import pytest

from irc_compiler.backends.llvm.jit import JitProgram
from irc_compiler.backends.runner import run_c
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.text import parse_module
from irc_compiler.passes.codegen.lowering.saved_state import SavedState
from support.backends import SANITIZED, lower

# The write comes before a read of the old value, so the scheduler has to move it.
RUNNING_SUM = """
func.func @main(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %total = graph.state dense<[1.0, 2.0, 3.0]> {key = "total"} : tensor<3xf32>
  %sum = graph.add %total, %x : tensor<3xf32>
  %new = graph.assign %total, %sum : tensor<3xf32>
  %old = graph.neg %total : tensor<3xf32>
  func.return %new, %old : tensor<3xf32>, tensor<3xf32>
}"""
ONES = [np.ones(3, np.float32)]
EXPECTED = [[[2, 3, 4], [-1, -2, -3]], [[3, 4, 5], [-2, -3, -4]]]


def test_state_lasts_between_runs():
    module, state = parse_module(RUNNING_SUM), {}
    jit = JitProgram(lower(module))
    assert np.array_equal([interpret(module, ONES, state=state) for _ in range(2)], EXPECTED)
    assert np.array_equal([jit(ONES) for _ in range(2)], EXPECTED)
    assert np.array_equal(run_c(lower(module, "c"), [ONES, ONES], flags=SANITIZED).outputs, EXPECTED)


VERSION_1 = bytes.fromhex("49524353010000002a577fd442843c3e26807b911db454df000000400000404000008040")


def test_the_saved_format_is_fixed_and_checked():
    jit = JitProgram(program := lower(parse_module(RUNNING_SUM)))
    jit(ONES)
    buffer = ctypes.create_string_buffer(program.model.state_bytes)
    jit.entry_points["save_state"](jit.arena.address, buffer)
    saved, in_python = buffer.raw, SavedState(parse_module(RUNNING_SUM))
    assert saved[:-4] == b"IRCS\2" + VERSION_1[5:]
    assert saved[-4:] == zlib.crc32(saved[:-4]).to_bytes(4, "little")

    def restore(data):
        jit.init(jit.arena.address)
        status = jit.entry_points["restore_state"](jit.arena.address, data, len(data))
        assert status == in_python.refusal(data)
        return status, jit(ONES)[0][0]

    def changed(at):
        return saved[:at] + bytes([saved[at] ^ 0x10]) + saved[at + 1 :]

    assert [restore(data) for data in (saved, VERSION_1, VERSION_1 + b"\xff" * 4)] == [(0, 3)] * 3
    for data in (
        b"",
        saved[:-1],
        saved[:-4],
        saved + b"\0",
        VERSION_1[:-1],
        *map(changed, [0, *range(24, 40)]),
    ):
        assert restore(data) == (1, 2)
    assert [restore(changed(4)), restore(changed(9))] == [(2, 2), (3, 2)]

    older = in_python.write({"total": np.float32([0.1, 0.2, 0.3])})
    for before in (b"\xff" * len(saved), older, b"IRCS\1" + older[5:-4] + b"\xff" * 4):
        for torn in {saved[:cut] + before[cut:] for cut in range(len(saved))} - {before}:
            status, total = restore(torn)
            assert status and total == 2


def test_the_c_opens_both_versions():
    program = lower(parse_module(RUNNING_SUM), "c")
    saved = run_c(program, [ONES], flags=SANITIZED).state
    for state in (saved, VERSION_1 + b"\xff" * 4):
        assert np.array_equal(run_c(program, [ONES], state=state, flags=SANITIZED).outputs, EXPECTED[1:])


def test_old_contents_cannot_be_used_with_the_new():
    with pytest.raises(IrcError, match="old contents are needed after"):
        lower(parse_module(RUNNING_SUM.replace("graph.neg %total", "graph.mul %total, %new")))
