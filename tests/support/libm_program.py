"""A program that needs all that host code can ask of its system: libm, memory copies and a large stack."""

import math

import numpy as np

from irc_compiler.ir.core.function import new_module
from irc_compiler.ir.core.types import Spec
from irc_compiler.ir.loop import ops
from irc_compiler.ir.loop.builder import FunctionBuilder, ProgramBuilder
from irc_compiler.ir.loop.program import Model, Program
from irc_compiler.ir.loop.structure import Port
from irc_compiler.ir.loop.types import F32, F64, I8, INDEX, PTR
from irc_compiler.ir.loop.values import Pointer

KINDS = [kind for kind, op in ops.ARITHMETIC.items() if issubclass(op, ops.Math)]
STACK_BYTES = 16 * 4096
"""Windows commits a stack one page at a time, so a frame of many pages must be probed."""
_PYTHON = {"rint": round, "round": round}


def libm_case(features=""):
    """The program, its input, and its output as Python's math module gives it, to float32's precision."""
    definitions = ProgramBuilder()
    for entry in ("init", "run"):
        b = FunctionBuilder(definitions)
        arena = Pointer(b.parameter("arena", PTR), I8)
        if entry == "run":
            _apply_all(b, arena.view(F64), (arena + 64).view(F64))
        definitions.add(entry, b)
    operands = np.array([0.625, 1.75, 2 * len(KINDS)])
    expected = np.repeat([_expected(kind, operands) for kind in KINDS], 2)
    ports = [
        Port.build(role=role, label=role, offset=offset, tensor=Spec.of(array.shape, array.dtype).type)
        for role, offset, array in (("input", 0, operands), ("output", 64, expected))
    ]
    model = Model.build(target="host", features=features, arena_bytes=64 + expected.nbytes)
    return Program.of(new_module([*ports, *definitions.definitions(), model])), operands, expected


def _places(kind):
    """Of its operands. For macOS, LLVM would turn sin and cos of one number into a call that Linux lacks."""
    return [1] if kind in ("acosh", "cos") else range(ops.ARITHMETIC[kind].counts[0])


def _expected(kind, operands):
    return float((_PYTHON.get(kind) or getattr(math, kind))(*(operands[place] for place in _places(kind))))


def _apply_all(b, operands, results):
    staged = b.stack(F64, STACK_BYTES // 8)
    count = operands[2].to(INDEX)  # known only in the run, so that the copy is a call
    b.fill(staged, 0, count)
    for index, kind in enumerate(KINDS):
        for column, type in enumerate((F32, F64)):
            arguments = [operands[place].to(type) for place in _places(kind)]
            staged[2 * index + column] = b.apply(kind, *arguments).to(F64)
    b.copy(results, staged, count)
