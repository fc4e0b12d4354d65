"""Each supported function against NumPy: values, types and shapes."""

import itertools

import numpy as np
import pytest

from irc_compiler import IrcError
from irc_compiler.api.numpy_function import LookupTable, compile_numpy_function, trace
from irc_compiler.frontends.numpy import supported_operators
from irc_compiler.frontends.numpy.ufuncs import UFUNCS
from irc_compiler.passes.graph.bounds.formulas import ONLY_IN_TABLES
from support.numpy_programs import assert_as_numpy, quietly

pytestmark = pytest.mark.filterwarnings("ignore:the inputset has only")

ELEMENTWISE = [getattr(np, name) for name in UFUNCS if name != "matmul"]
TYPES = ["bool", "int8", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64"]


def awkward(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.array([0, -0.0, 1, -1, 0.5, 2.5, -3.5, 7, 1e-3, np.inf, -np.inf, np.nan], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    return np.array(
        [*np.array([0, 1, -1, 2, 7, -7]).astype(dtype), np.iinfo(dtype).min, np.iinfo(dtype).max], dtype
    )


def accepted(ufunc, types):
    arguments = [awkward(types[0])[:, None], *map(awkward, types[1:])]
    try:
        return arguments, quietly(ufunc, *arguments)
    except (TypeError, ValueError):
        return None


@pytest.mark.parametrize("ufunc", ELEMENTWISE, ids=lambda ufunc: ufunc.__name__)
def test_ufunc_on_every_type(ufunc):
    cases = [accepted(ufunc, types) for types in itertools.product(TYPES, repeat=ufunc.nin)]
    for arguments, expected in filter(None, cases):
        assert_as_numpy(trace(lambda *xs: ufunc(*xs), *arguments)(*arguments), expected)


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "float64"])
def test_compiled_ufuncs(dtype):
    ufuncs = [f for f in ELEMENTWISE if f.__name__ not in ONLY_IN_TABLES and accepted(f, [dtype] * f.nin)]
    if dtype in ("bool", "int64"):  # NumPy leaves an integer's 1 / 0 to the machine
        ufuncs.remove(np.reciprocal)

    def function(x, y):
        results = [ufunc(*(x, y)[: ufunc.nin]) for ufunc in ufuncs]
        return [part for result in results for part in (result if isinstance(result, tuple) else [result])]

    sample = awkward(dtype)[:, None], awkward(dtype)
    assert_as_numpy(compile_numpy_function(function, [sample])(*sample), quietly(function, *sample), 1e-12)


W = np.arange(-10, 10).reshape(4, 5)
TABLE = LookupTable([5, -3, 200, 7, 1])
EXPRESSIONS = """
x + 1; 2 * x; x / 4; x // 3; 7 % (x + 1); x ** 2; x * 1.5; x + np.int16(1); x + True; x + [1, 2, 3, 4]
x < 1000; x == -1; x >= 2**70; x > 2.5; divmod(x, 3); np.add(x, y, dtype=np.float32); (x > 3) + (y > 3)
x.astype(np.float16) * 0.1; x.astype(bool); np.astype(x, np.int16); x.copy(); np.copy(x); (x > 2) ** 2
x.sum(); x.sum(1, np.int8); x.sum((0, -1), keepdims=True); x[0].prod(0); x.max(1); np.amin(x, (1, 2))
x.mean(); x.mean(1); x.var(0); x.std(ddof=1); np.ptp(x, 2); x.any(0); np.all(x, keepdims=True); (x > 3).sum()
x.argmax(); x.argmin(1); x.argmax(0, keepdims=True); x.cumsum(); x.cumsum(1); x.cumprod(-1); (x > 3).max()
np.count_nonzero(x, 1); np.linalg.norm(x, axis=1); x.trace(1, 1, 2); np.diff(x, 2); np.diff(x > 3, axis=1)
np.add.reduce(x); np.maximum.accumulate(x, 2); np.multiply.outer(y, y); np.logical_xor.reduce(x, (0, 2))
x @ W; W.T @ y; y @ y; x @ x.mT; x.dot(W); np.dot(x, 2); np.dot(x, x.mT); np.inner(x, y); np.outer(y, y)
np.vdot(x, x); np.tensordot(x, x, ([0, 2], [0, 2])); np.tensordot(x, W, 1); (x > 5) @ (W > 0); x @ (W / 4)
np.convolve(y, [1, 2]); np.convolve(x.ravel(), y, "same"); np.correlate(x.ravel(), y)
np.correlate(y, y, "same")
np.where(x > 3, x, 0); np.where(x, 1.5, y); np.select([x < 2, x < 5], [x, y], 9); np.triu(x); np.tril(x, -1)
np.clip(x, 2, 5); x.clip(max=4); np.clip(x, y, 6.5); np.clip(x, -1000, 1000); np.clip(x, 5, 2)
np.clip(4, x, y)
np.round(x / 7, 2); np.around(x * 7, -1); (x / 2).round(); np.fix(x / -3)
x.T; x.transpose(1, 0, 2); x.reshape(4, -1); x.reshape((6, 4), order="F"); x.flatten(); np.ravel(x, "F")
x.swapaxes(0, 2); np.moveaxis(x, 0, -1); np.rollaxis(x, 2); np.expand_dims(x, (0, 2)); x[:1].squeeze()
np.flip(x); np.fliplr(x); np.flipud(x); np.rot90(x); np.roll(x, 2, 1); np.tile(y, (2, 2)); x.repeat(2, 1)
np.broadcast_to(y, (3, 4)); x.diagonal(); np.delete(x, 1, 1); np.atleast_3d(y); np.split(x, 2, -1)
x[1]; x[1, 2, 3]; x[-1, ::-2]; x[..., None, 1:3]; x[:, [2, 0]]; x[[0, 1], :, [1, 3]]
y[[True, False, True, True]]
x[1, 2, 3, ...]; x.take([3, 1], 2); list(y); x[0, 0, 0].reshape(1)
np.concatenate([x, x], 1); np.concatenate([x, y], None); np.concatenate([y, [1.5]]); np.stack([y, y + 1], -1)
np.hstack([y, 1]); np.vstack([x[0], y]); np.dstack([y, y]); np.column_stack([y, x[0].T]); np.append(y, x)
np.stack([y[0], y[1] * 2, 3]); np.pad(x, 1); np.pad(y, (2, 1), constant_values=(3, 4))
np.pad(x, 2, "reflect")
np.zeros_like(x); np.ones_like(x, float); np.full_like(x, y[0]); np.ones((2, 2), like=x); x * x.size + len(y)
TABLE[x.astype(int) % 5]; TABLE[y.astype(int) % 5 - 5]; LookupTable(W)[y.astype(int) % 4, x.astype(int) % 5]
x[:, y.astype(int) % 3]; x[..., y.argmax()]; np.take(x, y.astype(int)); x[y.argmax() % 2, 1]; x; (x, x, 3)
"""


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32"])
@pytest.mark.parametrize("line", EXPRESSIONS.strip().splitlines())
def test_expressions(line, dtype):
    rng = np.random.default_rng(0)
    samples = [tuple(rng.integers(0, 9, shape).astype(dtype) for shape in [(2, 3, 4), 4]) for _ in range(3)]
    if dtype == "float32":  # nothing is assumed of floats, so they could index anywhere
        line = line.replace("np.take(x, y.astype(int))", "np.take(x, y.clip(0, 9).astype(int))")

    def function(x, y):
        results = [eval(text, globals(), {"x": x, "y": y}) for text in line.split("; ")]
        return [part for r in results for part in (r if isinstance(r, tuple | list) else [r])]

    traced, compiled = trace(function, *samples[0]), compile_numpy_function(function, samples)
    for sample in samples:
        assert_as_numpy(traced(*sample), quietly(function, *sample), 1e-12)
        assert_as_numpy(compiled(*sample), quietly(function, *sample), 1e-12)


STATEMENTS = [
    "b = a; a += 100; a *= 3",
    "a += np.arange(3) * 1000",
    "b = a[0]; a -= 7",
    "b = a.T[1:]; b **= 2",
    "b = a.reshape(-1); b[2:5] = b[1:4]",
    "b = a.T.reshape(-1); b += 1",
    "a = a.T + 1; b = a.reshape(-1); b += 1",
    "b = a[[0, 1]]; b += 1",
    "b = a[0, 0]; c = b; c += 1.5; a[0, 0] = 9",
    "a[:, 1] += a[:, 0]; a[[0, 0], [2, 2]] = [4, 5]",
    "a[a < 0] = 0",
    "a[a[:, 0] > 0] = a.max()",
    "b = np.zeros_like(a); b[1] = a[0] / 2; b[0, ::2] = 3",
    "b = a.astype(a.dtype, copy=False); c = a.flatten(); a.fill(2); b = b + c[:3]",
    "b = np.divide(6, a, out=np.ones_like(a, float), where=a > 0)",
    "b = np.zeros(3, like=a); a.sum(0, out=b)",
]


@pytest.mark.parametrize("statements", STATEMENTS)
def test_changes_in_place(statements):
    def function(x):
        scope = {"np": np, "a": x + 0, "b": x}
        exec(statements, scope)
        return scope["a"], scope["b"]

    samples = list(np.random.default_rng(0).integers(-128, 128, (10, 2, 3), np.int8))
    compiled = compile_numpy_function(function, samples)
    for sample in samples:
        assert_as_numpy(compiled(sample), quietly(function, sample))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x + n,
        lambda x, n: x * (n // 2 - 1),
        lambda x, n: x * (n / 2),
        lambda x, n: x + np.abs(n),
        lambda x, n: x < n * 100,
        lambda x, n: np.where(x > 0, x, n),
        lambda x, n: x.clip(-n, n),
        lambda x, n: (n > 3) + (n > 5),
        lambda x, n: (n > 3) & (n < 9),
        lambda x, n: (n + 1) ** -1,
        lambda x, n: (2**n, -n % 3, round(n / 2)),
    ],
)
def test_python_numbers_stay_weak(function):
    samples = [(np.array([-128, 5, 127], np.int8), n) for n in range(12)]
    compiled = compile_numpy_function(function, samples)
    for sample in samples:
        assert_as_numpy(compiled(*sample), quietly(function, *sample), 1e-15)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rounding_to_float16(dtype):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    exact = np.sort(halves[np.isfinite(halves)]).astype(dtype)
    ties = np.append((exact[1:] + exact[:-1]) / 2, np.array([65520, 1e30, -1e30, np.inf, np.nan], dtype))
    x = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    expected = quietly(lambda: x.astype(np.float16))
    found = compile_numpy_function(lambda x: x.astype(np.float16), [x])(x)
    assert_as_numpy(found, expected)
    assert (np.signbit(found) == np.signbit(expected)).all()


def test_ldexp_without_a_table():
    sample = np.array([1.5, 1e-300, 1e300, 0, 3]), np.array([3, 1500, -1500, 1 << 30, -(1 << 30)], np.int32)
    assert_as_numpy(compile_numpy_function(lambda x, n: np.ldexp(x, n), [sample])(*sample), np.ldexp(*sample))


def test_some_ufuncs_need_a_table():
    assert compile_numpy_function(lambda x: np.gcd(x, 12), range(30))(18) == 6
    with pytest.raises(IrcError, match=r"np\.gcd compiles only as a table"):
        compile_numpy_function(lambda x, y: np.gcd(x, y), [(i, i) for i in range(10)])


def test_supported_operators_are_public_names():
    names = supported_operators()
    assert {"np.sin", "np.where", "np.linalg.norm", "ufunc.reduce"} <= set(names)
    assert all(callable(eval(name, {"np": np, "ufunc": np.add})) for name in names)
