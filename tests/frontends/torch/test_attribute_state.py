"""State in plain attributes is refused by name. What a module stores and never needs again is allowed."""

import collections
import copy
import re
from types import SimpleNamespace

import numpy as np
import pytest

from irc_compiler.frontends.torch import import_module
from irc_compiler.ir.core.function import input_names, main_function
from irc_compiler.ir.support.errors import IrcError
from support.torch_checks import assert_agrees, normal, torch

nn = torch.nn


class Slotted:
    __slots__ = ("total",)

    def __init__(self):
        self.total = 0.0


class Holding(nn.Module):
    def __init__(self, function, held):
        super().__init__()
        self.function, self.held = function, held

    def forward(self, x):
        return self.function(self, x)


def accumulate(self, x):
    self.held = self.held + x
    return self.held * 2


def in_place(self, x):
    return self.held.add_(x) * 2


def count(self, x):
    self.held += 1
    return x * torch.as_tensor(self.held)


def warm_up(self, x):
    self.held += 1
    return x if self.held < 1000 else -x


def history(self, x):
    self.held.append(x)
    return x if len(self.held) < 3 else self.held[-3]


def nested(self, x):
    self.held.total = self.held.total + x
    return self.held.total


def keyed(self, x):
    previous, self.held["last"] = self.held.get("last", x), x
    return x - previous


def background(self, x):
    if self.held is None:
        self.held = x
    return x - self.held


def first_call(self, x):
    first, self.held = self.held, False
    return x if first else -x


STATEFUL = {
    "tensor": (accumulate, torch.zeros(3), "held"),
    "in place": (in_place, torch.zeros(3), "held"),
    "number": (count, 0, "held"),
    "tensor that counts": (count, torch.zeros(()), "held"),
    "array": (count, np.zeros(3, np.float32), "held"),
    "late effect": (warm_up, 0, "held"),
    "list": (history, [], "held"),
    "deque": (history, collections.deque(maxlen=3), "held"),
    "object": (nested, SimpleNamespace(total=0.0), "held.total"),
    "slots": (nested, Slotted(), "held.total"),
    "dict": (keyed, {}, "held['last']"),
    "first input": (background, None, "held"),
    "flag": (first_call, True, "held"),
}


@pytest.mark.parametrize("name", STATEFUL)
def test_state_is_refused_and_left_as_it_was(name):
    function, held, path = STATEFUL[name]
    model = nn.Sequential(nn.Tanh(), Holding(function, held))
    untouched = copy.deepcopy(model)
    with pytest.raises(IrcError, match=rf"in self\.1\.{re.escape(path)}, .*return its new value.*buffer"):
        import_module(model, normal(3))
    assert model[1].held is held
    for seed in range(4):
        assert torch.equal(model(normal(3, seed=seed)), untouched(normal(3, seed=seed)))


def record(self, x):
    self.last = x.tanh()
    self.held.append(self.last)
    return self.last * 2


def cache(self, x):
    if self.held is None:
        self.held = torch.arange(len(x))
    return x + self.held


@pytest.mark.parametrize(("function", "held"), [(record, []), (cache, None)])
def test_records_and_caches_are_no_state(function, held):
    model = Holding(function, held)
    module = import_module(model, normal(3))
    assert not model.held and not hasattr(model, "last")
    assert_agrees(model, normal(3, seed=1), module=module)


def test_named_examples_follow_forward():
    class Three(nn.Module):
        def forward(self, a, b, *, c):
            return a - 2 * b + 3 * c

    module = import_module(Three(), {"c": normal(3), "b": normal(3), "a": normal(3)})
    assert input_names(main_function(module)) == ["a", "b", "c"]
