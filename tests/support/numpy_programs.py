"""Random NumPy programs, and comparison with NumPy itself."""

import warnings

import numpy as np

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]

_UNARY = [
    *("-{0}", "abs({0})", "~{0}", "np.sign({0})", "{0} ** 2", "{0} ** 3", "{0}.astype(np.{type})"),
    *("{0}.T", "{0}[..., ::-1]", "{0}[..., -1:]", "np.roll({0}, 1)", "np.clip({0}, {small}, 50)"),
    *("{0}.sum(-1, keepdims=True)", "{0}.max(0, keepdims=True)", "{0}.min()", "{0}.prod(-1)"),
    *("{0}.cumsum(-1)", "{0}.argmax(-1)", "{0}.any(0)", "np.bitwise_count({0})", "np.logical_not({0})"),
    *("{0} @ np.arange(-4, 5, dtype=np.int8).reshape(3, 3)", "np.pad({0}, 1, constant_values=7)[1:-1, 2:]"),
]
_BINARY = [
    *(f"{{0}} {symbol} {{1}}" for symbol in [*"++--**%&|^<>", "//", "<<", ">>", "==", "!=", "<="]),
    *(f"np.{name}({{0}}, {{1}})" for name in ("minimum", "maximum", "fmod", "logical_and")),
    *("{0} @ {1}", "np.where({0} > {1}, {0}, {1})", "np.stack([{0}, {1}]).sum(0)"),
    "np.concatenate([{0}, {1}])[1:4]",
]
_THROUGH_FLOATS = [
    "(np.sin({0} % 100) * 90).astype(np.{signed})",
    "np.rint(np.sqrt({0} & 127) * 7.5 + np.cos({0} & 127) + 1).astype(np.{type})",
    "np.tanh(({0} % 64).T / 9) > 0.5",
    "(({0} % 50) * np.array([0.5, 1.5, 2.25])).astype(np.{type})",
    "np.clip({0} / 3 + {1}, -100, 100).astype(np.{signed})",
]


def quietly(function, *args):
    """NumPy's answer, without its warnings, on copies of the arguments."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return function(*(arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args))


def assert_as_numpy(found, expected, rtol=0.0):
    """The same types, shapes and values. Only floats may differ, by `rtol` or a few last places."""
    if isinstance(expected, tuple | list):
        assert isinstance(found, tuple)
        for ours, theirs in zip(found, expected, strict=True):
            assert_as_numpy(ours, theirs, rtol)
        return
    assert isinstance(found, np.ndarray) == isinstance(expected, np.ndarray)
    expected = np.asarray(expected)
    if rtol and expected.dtype.kind == "f":
        slack = max(rtol, 4 * float(np.finfo(expected.dtype).eps))
        np.testing.assert_allclose(np.asarray(found), expected, slack, slack, strict=True)
    else:
        np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def random_range(rng, dtype):
    """Often narrow, and often at an end of the type."""
    if dtype.kind == "b":
        return 0, 1
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    span = [3, 20, 200, 70000, high][rng.integers(5)]
    start = [low, 0, 0, -span // 2, -span, 5, high - span][rng.integers(7)]
    return max(start, low), min(max(start, low) + span, high)


def random_samples(rng, shapes, count=12):
    """The first two hold the ends of each argument's range."""
    columns = []
    for shape in shapes:
        dtype = [*INTEGERS, np.dtype(bool)][rng.integers(9)]
        low, high = random_range(rng, dtype)
        inner = [rng.integers(low, high, shape, dtype, endpoint=True) for _ in range(count - 2)]
        columns.append([np.full(shape, low, dtype), np.full(shape, high, dtype), *inner])
    return list(zip(*columns, strict=True))


def random_program(rng, sample, length=10):
    """Source text and the function, with integer results. Steps that NumPy refuses are left out."""
    values = {f"x{index}": array for index, array in enumerate(sample)}
    lines = [f"def program({', '.join(values)}):"]
    while len(lines) <= length:
        group = [_UNARY, _BINARY, _BINARY, _BINARY, _UNARY, _THROUGH_FLOATS][rng.integers(6)]
        operands = [str(rng.choice(list(values)[-5:])), str(rng.choice(list(values)))]
        if group is _BINARY and rng.random() < 0.35:
            operands[rng.integers(2)] = f"({rng.choice([-129, -3, -1, 0, 1, 2, 3, 7, 100, 255, 1 << 33])})"
        words = {
            "type": rng.choice(INTEGERS),
            "signed": rng.choice(INTEGERS[:4]),
            "small": rng.integers(-9, 9),
        }
        text = group[rng.integers(len(group))].format(*operands, **words)
        try:
            value = quietly(eval, text, {"np": np, **values})
        except (TypeError, ValueError, IndexError, OverflowError):
            continue
        if value.dtype.kind in "biu" and value.size:
            values[name := f"v{len(lines)}"] = value
            lines.append(f"    {name} = {text}")
    source = "\n".join([*lines, f"    return {', '.join(list(values)[-length // 2 :])}"])
    scope = {"np": np}
    exec(source, scope)
    return source, scope["program"]
