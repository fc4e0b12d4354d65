"""Each loop op means the same in both back ends, and what NumPy says."""

import numpy as np
import pytest

from irc_compiler.ir.core.function import new_module
from irc_compiler.ir.core.types import Spec
from irc_compiler.ir.core.verify import verify_module
from irc_compiler.ir.loop import ops
from irc_compiler.ir.loop.builder import FunctionBuilder, ProgramBuilder
from irc_compiler.ir.loop.program import Model, Program
from irc_compiler.ir.loop.structure import Port
from irc_compiler.ir.loop.types import F32, F64, I8, I16, I32, I64, PTR, U8, U16, U32, U64
from irc_compiler.ir.loop.values import Pointer
from irc_compiler.ir.text import parse_module, print_module
from support.backends import assert_same, run_jit, run_sanitized

COUNT = 12
INTEGERS = [I8, U8, I16, U16, I32, U32, I64, U64]


def check(x, y, type, cases, lanes, tolerance=0.0):
    """`cases` pairs a function of two loop values with the array that it should give."""
    definitions = ProgramBuilder()
    for entry in ("init", "run"):
        b = FunctionBuilder(definitions)
        arena = Pointer(b.parameter("arena", PTR), I8)
        for index, (function, _) in enumerate(cases if entry == "run" else []):
            for i in b.loop(0, COUNT, lanes):
                result = function(*((arena + 128 * k).view(type).load(i, lanes) for k in (0, 1)))
                (arena + 128 * (2 + index)).view(result.type.scalar).store(i, result)
        definitions.add(entry, b)
    arrays = [x, y, *(expected for _, expected in cases)]
    ports = [
        Port.build(
            role="output" if k > 1 else "input",
            label=f"t{k}",
            offset=128 * k,
            tensor=Spec.of([COUNT], a.dtype).type,
        )
        for k, a in enumerate(arrays)
    ]
    module = new_module(
        [*ports, *definitions.definitions(), Model.build(target="c", arena_bytes=128 * len(arrays))]
    )
    for generic in (False, True):
        module = parse_module(print_module(module, generic=generic))
        verify_module(module)
    for run in (run_jit, run_sanitized):
        assert_same(run(Program.of(module), [x, y]), arrays[2:], tolerance)


@pytest.mark.sweep
@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("type", INTEGERS, ids=str)
def test_integers_wrap(type, lanes):
    limits, rng = np.iinfo(type.dtype), np.random.default_rng(0)
    x, y = rng.integers(limits.min, limits.max, (2, COUNT), type.dtype, endpoint=True)
    x[:4], y[:4] = [limits.min, limits.max] * 2, [limits.min] * 2 + [limits.max] * 2
    count, divisor = y & (type.bits - 1), (y & 63) + 1
    remainder = np.fmod(x, divisor)
    cases = [
        (lambda a, b: a + b, x + y),
        (lambda a, b: a - b, x - y),
        (lambda a, b: a * b, x * y),
        (lambda a, b: -a, -x),
        (lambda a, b: (a & b) ^ (a | 5), (x & y) ^ (x | 5)),
        (lambda a, b: a << (b & type.bits - 1), x << count),
        (lambda a, b: a >> (b & type.bits - 1), x >> count),
        (lambda a, b: a / ((b & 63) + 1), (x - remainder) // divisor),
        (lambda a, b: a % ((b & 63) + 1), remainder),
        (lambda a, b: a.min(b) - a.max(limits.min), np.minimum(x, y) - x),
        (lambda a, b: a.b.select((a < b) | a.eq(b), a, 7), np.where(x <= y, x, 7)),
        (lambda a, b: (a >= limits.min).to(U8), np.ones(COUNT, np.uint8)),
        *((lambda a, b, to=to: a.to(to), x.astype(to.dtype)) for to in (*INTEGERS, F32, F64)),
    ]
    check(x, y, type, cases, lanes)


@pytest.mark.sweep
@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("type", [F32, F64], ids=str)
def test_math_is_numpys(type, lanes):
    x, y = np.random.default_rng(0).uniform(0.1, 0.9, (2, COUNT)).astype(type.dtype)
    names = {"pow": "power", "round": "rint"} | {
        f"a{f}": f"arc{f}" for f in ("sin", "cos", "tan", "tan2", "sinh", "tanh")
    }
    cases = [
        (lambda a, b: a.b.apply("muladd", a, b, 2), x * y + 2),
        (lambda a, b: (a * -9).to(I32), (x * -9).astype("i4")),
    ]
    for kind, op in ops.ARITHMETIC.items():
        if issubclass(op, ops.Math) and kind not in ("erf", "acosh"):
            arity = op.counts[0]
            expected = getattr(np, names.get(kind, kind))(*(x, y)[:arity])
            cases.append((lambda *v, kind=kind, arity=arity: v[0].b.apply(kind, *v[:arity]), expected))
    check(x, y, type, cases, lanes, tolerance=1e-6)


def test_lanes_move():
    x, y = np.arange(2 * COUNT, dtype=np.int16).reshape(2, COUNT)
    both = np.hstack([x.reshape(-1, 4), y.reshape(-1, 4)])
    cases = [
        (lambda a, b: a.shuffle([7, 0, 4, 1], b), both[:, [7, 0, 4, 1]].ravel()),
        (lambda a, b: a.concat(b).reduce().splat(4), np.repeat(both.sum(1, dtype=np.int16), 4)),
        (lambda a, b: (a.bitcast(I64) >> 16).bitcast(a.type), (x.view(np.int64) >> 16).view(np.int16)),
    ]
    check(x, y, I16, cases, 4)
