"""Turns nodes into graph ops."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.composite import shape_of
from irc_compiler.frontends.common.inventory import ImportLog
from irc_compiler.frontends.common.refusals import Refusals, reason_of, refuse_unless
from irc_compiler.frontends.tte import arithmetic, convolutions, movement, quantized, reductions  # noqa: F401
from irc_compiler.frontends.tte.context import CONVERTERS, Context
from irc_compiler.frontends.tte.graph import FEEDS, Graph, Node
from irc_compiler.ir.core.function import main_function
from irc_compiler.ir.core.types import Array, spec_of
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.passes.graph.simplify.dce import erase_unused

_MOST_PARAMETERS_NAMED = 10


def supported_operators() -> list[str]:
    return sorted(CONVERTERS)


def require_parameters(graph: Graph, parameters: Mapping[str, Array], origin: str) -> None:
    used = (tensor.name for node in graph.nodes for tensor in node.inputs if tensor.kind == "parameter")
    missing = [name for name in dict.fromkeys(used) if name not in parameters and name not in FEEDS]
    named, more = missing[:_MOST_PARAMETERS_NAMED], len(missing) - _MOST_PARAMETERS_NAMED
    listed = ", ".join(map(repr, named)) + (f" and {more} more" if more > 0 else "")
    refuse_unless(
        not missing, f"{origin} lacks the {'parameter' if len(missing) == 1 else 'parameters'} {listed}"
    )


def convert(c: Context, nodes: Sequence[Node], log: ImportLog | None = None) -> None:
    """Give every node's output a value, or else name all the nodes that cannot have one."""
    refusals, refused = Refusals(), set()
    for node in nodes:
        c.b.layer = node.name
        if node.type not in CONVERTERS:
            refusals.add(node.type, node.name)
            if log:
                log.refused(node.output.name, c.b.block, "")
        else:
            try:
                c.values[node.output.name] = _converted(c, node)
                if log:
                    log.converted(node.output.name, c.b.block)
                continue
            except IrcError as error:
                if not any(tensor.name in refused for tensor in node.inputs):
                    refusals.add(node.type, node.name, reason_of(error))
                    if log:
                        log.refused(node.output.name, c.b.block, reason_of(error))
        refused.add(node.output.name)
        c.values[node.output.name] = c.b.input(node.name, node.output.spec)  # lets later nodes be checked
    refusals.raise_if_any()


def _converted(c: Context, node: Node) -> SSAValue:
    (converter, inputs), declared = CONVERTERS[node.type], node.output.spec
    refuse_unless(len(node.inputs) == inputs, f"expected {inputs} inputs, found {len(node.inputs)}")
    for tensor in node.inputs:
        source = c.graph.producer(tensor)
        agree = source is None or source.output.spec.shape == tensor.spec.shape
        refuse_unless(agree, f"{tensor.name!r} is declared with two shapes")
    value = converter(c, node)
    if declared.size == spec_of(value).size == 1:  # scalars are declared [1]
        value = c.reshape(value, declared.shape)
    found = shape_of(value)
    refuse_unless(
        found == declared.shape, f"the result is {list(found)}, but declared {list(declared.shape)}"
    )
    return value


def finish(c: Context, outputs: Mapping[str, SSAValue]) -> ModuleOp:
    module = c.b.finish(outputs)
    erase_unused(main_function(module))
    return module


def gradient_module(graph: Graph, parameters: Mapping[str, Array]) -> ModuleOp:
    """One function, which returns the loss and the gradients."""
    c = Context(graph, parameters)
    convert(c, graph.nodes)
    return finish(c, {name: c.operand(node.output) for name, node in graph.results.items()})
