"""From the text of a pipeline to passes, and back."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from irc_compiler.ir.support.errors import IrcError
from irc_compiler.passes.manager.base import FunctionPass
from irc_compiler.passes.manager.errors import PipelineError, suggestion
from irc_compiler.passes.manager.options import format_pass, read_options
from irc_compiler.passes.manager.pipeline import InNestedModules, expand
from irc_compiler.passes.manager.registry import Registry
from irc_compiler.passes.manager.syntax import Element, misplaced_options, parse_elements

_ANCHORS = (ModuleOp.name, FuncOp.name)


def parse_pipeline(text: str, registry: Registry) -> list[ModulePass]:
    """Read `builtin.module(a,b{key=value},func.func(c))`, or the same list without the module around it."""
    elements: list[Element] = []
    for element in parse_elements(text):
        if element.children is not None and element.name.text in (ModuleOp.name, "any"):
            elements += element.children
        else:
            elements.append(element)
    return list(_module_passes(elements, registry))


def format_pipeline(passes: Iterable[ModulePass]) -> str:
    """Spell the passes with named pipelines expanded, in a form that parses back."""
    parts: list[str] = []
    for on_functions, group in groupby(expand(passes), key=lambda pass_: isinstance(pass_, FunctionPass)):
        spelt = ",".join(
            format_pipeline(pass_.passes) if isinstance(pass_, InNestedModules) else format_pass(pass_)
            for pass_ in group
        )
        parts.append(f"{FuncOp.name}({spelt})" if on_functions else spelt)
    return f"{ModuleOp.name}({','.join(parts)})"


def _module_passes(elements: Iterable[Element], registry: Registry) -> Iterator[ModulePass]:
    for element in elements:
        name = element.name
        if element.children is None:
            yield _build(element, registry)
        elif name.text == FuncOp.name:
            # A function pass already visits every function, so the nesting is only checked.
            yield from (_function_pass(child, registry) for child in element.children)
        elif name.text == ModuleOp.name:
            yield InNestedModules(tuple(_module_passes(element.children, registry)))
        elif name.text in registry:
            raise misplaced_options(name)
        else:
            hint = suggestion(name.text, _ANCHORS) or f"; passes nest in {' and '.join(_ANCHORS)}"
            raise PipelineError(f"cannot nest passes in '{name.text}'{hint}", name.position)


def _function_pass(element: Element, registry: Registry) -> ModulePass:
    name = element.name
    if element.children is not None:
        raise PipelineError(f"cannot nest '{name.text}' in {FuncOp.name}", name.position)
    pass_ = _build(element, registry)
    for inner in expand([pass_]):
        if not isinstance(inner, FunctionPass):
            culprit = f"'{name.text}'" if inner is pass_ else f"'{inner.name}', a part of '{name.text}',"
            reason = f"{culprit} works on the whole module; move it out of {FuncOp.name}(...)"
            raise PipelineError(reason, name.position)
    return pass_


def _build(element: Element, registry: Registry) -> ModulePass:
    name = element.name
    if name.text in _ANCHORS:
        raise PipelineError(f"expected '(' after '{name.text}'", name.position)
    if name.text not in registry:
        hint = suggestion(name.text, registry) or suggestion(name.text, registry.xdsl_names())
        raise PipelineError(f"unknown pass '{name.text}'{hint}", name.position)
    pass_type: type[ModulePass] = registry[name.text]
    arguments = read_options(pass_type, element)
    try:
        pass_ = pass_type(**arguments)
        list(expand([pass_]))  # a named pipeline may reject its options only as it builds its passes
    except (IrcError, ValueError, DiagnosticException) as error:
        raise PipelineError(f"'{name.text}': {error}", name.position) from error
    return pass_
