"""Converters for resource variables, which streaming models keep their past inputs in."""

from collections.abc import Hashable

from xdsl.ir import SSAValue

from irc_compiler.frontends.common.composite import reshape
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.tflite.node import Converter, Node
from irc_compiler.ir.core.types import Array, Spec, spec_of
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.interpreter import evaluate
from irc_compiler.ir.graph.logic import Cast
from irc_compiler.ir.support.errors import IrcError


def _variable(node: Node) -> Hashable:
    handle = node.tensor(0)
    refuse_unless(handle in node.scope.handles, f"tensor {handle.name!r} does not come from VAR_HANDLE")
    return node.scope.handles[handle]


def _retyped(node: Node, x: SSAValue, spec: Spec) -> SSAValue:
    """The same bytes. The reference copies them, whatever the shapes and quantisers are."""
    given = spec_of(x)
    fits = (given.size, given.dtype) == (spec.size, spec.dtype)
    refuse_unless(fits, f"one variable cannot hold both {spec} and {given}")
    x = reshape(node.b, x, spec.shape)
    return x if given.element == spec.element else node.b.add(Cast, x, element=spec.element)


def _handle(node: Node) -> list[SSAValue]:
    for handle in node.operator.outputs:
        node.scope.handles[handle] = node.options["container"] or b"", node.options["shared_name"] or b""
    return []


def _read(node: Node) -> SSAValue:
    variables, variable, spec = node.scope.variables, _variable(node), node.output
    if not node.scope.trusts_shapes and (shape := variables.shape(variable)) is not None:
        spec = spec.with_shape(shape)
    return _retyped(node, variables.read(variable, spec), spec)


def _assign(node: Node) -> list[SSAValue]:
    variables, variable, x = node.scope.variables, _variable(node), node.input(1)
    if variable in variables.states:
        x = _retyped(node, x, spec_of(variables.states[variable]))
    variables.write(variable, x)
    return []


def _computed(value: SSAValue) -> Array:
    op = value.owner
    if not isinstance(op, GraphOp):
        raise IrcError("a variable's first value must be known when compiling")
    return evaluate(op, [_computed(operand) for operand in op.operands])


def _call_once(node: Node) -> list[SSAValue]:
    """The initialiser's operators came just before. What they assigned becomes what `init` writes."""
    variables = node.scope.variables
    refuse_unless(not variables.states, "no variable may be read before it, or unset within it")
    variables.first |= {variable: _computed(value) for variable, value in variables.latest.items()}
    variables.latest.clear()
    return []


CONVERTERS = {
    "ASSIGN_VARIABLE": Converter(_assign, inputs=(2, 2), has_results=False),
    "CALL_ONCE": Converter(_call_once, "CallOnceOptions", (0, 0), has_results=False),
    "READ_VARIABLE": Converter(_read),
    "VAR_HANDLE": Converter(_handle, "VarHandleOptions", (0, 0), has_results=False),
}
