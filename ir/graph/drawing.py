"""A graph in Graphviz's DOT language."""

import html

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irc_compiler.ir.core.function import input_names, output_names, outputs_of
from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.base import Constant, GraphOp

_LONGEST_LINE = 48


def _label(*lines: str) -> str:
    """In DOT's HTML form, with everything but plain characters as entities, so that names stay text."""

    def escaped(line: str) -> str:
        short = line if len(line) <= _LONGEST_LINE else "..." + line[3 - _LONGEST_LINE :]
        printable = "".join(c if c.isprintable() and c != "\\" else "\ufffd" for c in short)
        return html.escape(printable).encode("ascii", "xmlcharrefreplace").decode()

    return f"<{'<br/>'.join(escaped(line) for line in lines if line)}>"


def to_dot(function: FuncOp) -> str:
    """Constants are listed inside the ops that use them."""
    nodes: dict[SSAValue, str] = {}
    lines = ["digraph model {", '  node [shape=box, style=rounded, fontname="sans-serif", fontsize=10];']
    lines.append('  edge [fontname="sans-serif", fontsize=9];')

    def node(sources: list[SSAValue], *text: str, style: str = "") -> str:
        name = f"n{len(lines)}"
        constants = [str(spec_of(value)) for value in sources if value not in nodes]
        lines.append(f"  {name} [label={_label(*text, *constants)}{style}];")
        edges = (value for value in sources if value in nodes)
        lines.extend(f"  {nodes[value]} -> {name} [label={_label(f' {spec_of(value)}')}];" for value in edges)
        return name

    boundary = ', style="rounded,filled", fillcolor="#e8eef7"'
    for name, argument in zip(input_names(function), function.args, strict=True):
        nodes[argument] = node([], name, style=boundary)
    for op in function.body.ops:
        if isinstance(op, GraphOp) and not isinstance(op, Constant):
            name = node(list(op.operands), op.name.removeprefix("graph."), op.layer)
            nodes.update(dict.fromkeys(op.results, name))
    for name, value in zip(output_names(function), outputs_of(function), strict=True):
        node([value], name, style=boundary)
    return "\n".join([*lines, "}\n"])
