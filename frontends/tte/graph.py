"""The graph file, checked and as plain objects."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.ir.core.types import ELEMENT_TYPES, Spec
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.support.limits import MOST_OPS, check_limit

INPUT, LABEL = FEEDS = ("input", "label")
LOSS = "fwd@output"
_KINDS = ("activation", "constant", "parameter")


def parameter_name(name: str) -> str:
    """The graph puts a `v` before each parameter's name. The other files may not."""
    return name if name.startswith("v") or name in (*FEEDS, LOSS) else f"v{name}"


@dataclass(frozen=True)
class Tensor:
    name: str
    kind: str
    spec: Spec
    meta: Mapping[str, Any]


@dataclass(frozen=True)
class Node:
    name: str
    type: str
    attrs: Mapping[str, Any]
    inputs: tuple[Tensor, ...]
    output: Tensor

    def integers(self, name: str, default: tuple[int, ...] | None = None) -> tuple[int, ...]:
        """An attribute that is one whole number or a list of them."""
        given = self.attrs.get(name)
        if given is None:
            if default is None:
                raise IrcError(f"the attribute {name!r} is missing")
            return default
        listed = given if isinstance(given, list) else [given]
        refuse_unless(
            all(isinstance(n, int) for n in listed), f"{name!r} must hold integers, found {given!r}"
        )
        return tuple(map(int, listed))

    def integer(self, name: str, default: int) -> int:
        found = self.integers(name, (default,))
        refuse_unless(len(found) == 1, f"{name!r} must be one integer, found {list(found)}")
        return found[0]

    def number(self, name: str, default: float) -> float:
        given = self.attrs.get(name)
        refuse_unless(isinstance(given, int | float | None), f"{name!r} must be a number, found {given!r}")
        return default if given is None else float(given)


class Graph:
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self._producers: dict[str, Node] = {}
        self.results: dict[str, Node] = {}
        """The loss, and each gradient under its parameter's name."""
        self.feeds: dict[str, Spec] = {}
        for node in nodes:
            for tensor in node.inputs:
                known = tensor.kind != "activation" or tensor.name in self._producers
                refuse_unless(known, f"node {node.name!r} reads {tensor.name!r}, which no earlier node gives")
                if tensor.kind == "parameter" and tensor.name in FEEDS:
                    self.feeds.setdefault(tensor.name, tensor.spec)
            refuse_unless(node.output.name not in self._producers, f"two nodes give {node.output.name!r}")
            self._producers[node.output.name] = node
            if name := node.output.meta.get("output_info"):
                name = parameter_name(str(name))
                refuse_unless(name not in self.results, f"two results are called {name!r}")
                self.results[name] = node
        refuse_unless(self.results, "no node has an 'output_info', so the graph has no results")

    def producer(self, tensor: Tensor, *types: str) -> Node | None:
        """The node that gives the tensor, if it is of one of these types, or of any if none is named."""
        node = self._producers[tensor.name] if tensor.kind == "activation" else None
        return node if node and (not types or node.type in types) else None

    def needed_for(self, last: Node) -> list[Node]:
        wanted, found = {last.output.name}, []
        for node in reversed(self.nodes):
            if node.output.name in wanted:
                wanted.update(tensor.name for tensor in node.inputs)
                found.append(node)
        return found[::-1]


def _integer(text: str) -> int:
    refuse_unless(len(text) <= 20 and abs(int(text)) < 1 << 63, f"the integer {text} does not fit 64 bits")
    return int(text)


def parse_json(data: bytes) -> Any:
    try:
        return json.loads(data, parse_int=_integer)
    except (ValueError, RecursionError) as error:
        raise IrcError(f"this is not valid JSON: {error}") from None


def parse_graph(data: bytes) -> Graph:
    entries = parse_json(data)
    refuse_unless(
        isinstance(entries, list), "this is no Tiny Training Engine graph, which is a list of nodes"
    )
    check_limit(len(entries), MOST_OPS, "nodes")
    nodes = []
    for index, entry in enumerate(entries):
        try:
            nodes.append(_node(entry))
        except IrcError as error:
            raise IrcError(f"node {index}: {error}") from None
    return Graph(nodes)


def _field(entry: Any, name: str, kind: type, *, optional: bool = False) -> Any:
    refuse_unless(isinstance(entry, dict), f"expected an object with {name!r}")
    if optional and entry.get(name) is None:
        return kind()
    refuse_unless(name in entry, f"{name!r} is missing")
    refuse_unless(isinstance(entry[name], kind), f"{name!r} must be a {kind.__name__}")
    return entry[name]


def _node(entry: Any) -> Node:
    name, kind = _field(entry, "name", str), _field(entry, "type", str)
    inputs, outputs = (tuple(map(_tensor, _field(entry, key, list))) for key in ("inputs", "outputs"))
    refuse_unless(len(outputs) == 1, f"expected one output, found {len(outputs)}")
    return Node(name, kind, _field(entry, "attrs", dict, optional=True), inputs, outputs[0])


def _tensor(entry: Any) -> Tensor:
    name, kind, dtype = (_field(entry, key, str) for key in ("name", "var_type", "dtype"))
    shape = _field(entry, "shape", list)
    refuse_unless(kind in _KINDS, f"tensor {name!r} has the unknown var_type {kind!r}")
    refuse_unless(dtype in map(str, ELEMENT_TYPES), f"tensor {name!r} has the unsupported dtype {dtype!r}")
    refuse_unless(all(isinstance(n, int) for n in shape), f"tensor {name!r} has the shape {shape}")
    spec = Spec.of(shape, np.dtype(dtype))
    refuse_unless(spec.problem() is None, f"tensor {name!r}: {spec.problem()}")
    name = parameter_name(name) if kind == "parameter" else name
    return Tensor(name, kind, spec, _field(entry, "meta", dict, optional=True))
