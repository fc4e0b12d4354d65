"""Which rule differentiates which op.

A rule takes an op, the gradient of its result and an operand's index, and gives that operand's gradient.
These gradients are with respect to real values, so rounding and changes of scale pass them straight through.
The caller has already applied the op's clamp, and afterwards sums over the axes that were broadcast.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.support.errors import OpError
from irc_compiler.passes.training.rules.terms import Term

Rule = Callable[[Any, Term, int], Term]
R = TypeVar("R", bound=Rule)
_RULES: dict[type, Rule] = {}


def gradient(*kinds: type[GraphOp]) -> Callable[[R], R]:
    def register(rule: R) -> R:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def no_gradient(op: GraphOp) -> OpError:
    return OpError(op, "it has no gradient rule, so only the layers after it can learn")


def rule_for(op: GraphOp) -> Rule:
    for kind in type(op).__mro__:
        if kind in _RULES:
            return _RULES[kind]
    raise no_gradient(op)
