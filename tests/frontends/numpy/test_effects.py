"""What a function does besides returning, such as raising or keeping state, is never dropped."""

import operator

import numpy as np
import pytest

import irc_compiler as irc


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (operator.floordiv, (7, -2), (7, 0)),
        (operator.truediv, (7, 2), (7, 0)),
        (operator.mod, (7.5, 2.0), (7.5, 0.0)),
        (divmod, (7, 2), (7, 0)),
        (operator.rshift, (7, 1), (7, -1)),
        (operator.pow, (4.0, -1.0), (0.0, -1.0)),
        (lambda x, y: np.int32(1) * np.floor(10 / x).astype(np.int32) + y, (3, 1), (0, 1)),
    ],
)
def test_python_numbers_raise_where_python_does(function, good, bad):
    kind = type(good[0])
    inputset = [(kind(i), kind(j)) for i in (-1, 2, 4, 7) for j in (-2, 1, 2)]
    for call in (irc.compile_numpy_function(function, inputset), irc.trace(function, *good)):
        assert call(*good) == function(*good)
        with pytest.raises(irc.IrcError, match="had no result"):
            call(*bad)


def test_arrays_still_divide_by_zero_as_numpy_does():
    assert irc.trace(operator.floordiv, np.int64(7), 1)(np.int64(7), 0) == 0


def test_a_constant_divisor_of_zero_is_refused():
    with pytest.raises(irc.IrcError, match="by 0 raises"):
        irc.trace(lambda x: x // 0, 1)


class Smoother:
    def __init__(self):
        self.last = np.zeros(2)

    def __call__(self, x):
        self.last = (self.last + x) / 2
        return self.last


def test_state_is_refused_and_left_as_it_was():
    total, memory, smoother = 0.0, {"previous": None}, Smoother()

    def accumulate(x):
        nonlocal total
        total = total + x
        return total

    def difference(x):
        previous, memory["previous"] = memory["previous"], x
        return x if previous is None else x - previous

    cases = [(accumulate, "total"), (difference, "memory"), (smoother, "self.last")]
    cases += [(smoother.__call__, "self.last"), (lambda x: smoother(x), "smoother.last")]
    for function, name in cases:
        with pytest.raises(irc.IrcError, match=f"keeps a traced value in {name}"):
            irc.trace(function, np.ones(2))
    assert (total, memory, smoother.last.tolist()) == (0.0, {"previous": None}, [0, 0])


def test_a_write_to_an_argument_must_reach_a_result():
    def step(state, x):
        y = state * 2
        state += x
        return y

    def scratch(x):
        x += 1
        return x * 2

    x = np.ones(2)
    with pytest.raises(irc.IrcError, match="changes its argument 'state' in place"):
        irc.trace(step, x, x)
    assert irc.trace(scratch, x)(x).tolist() == [4, 4] and x.tolist() == [1, 1]
