"""The text that says what learns, such as `bias:4,weights:-1,weights:block3.*@0.25`."""

import math
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.support.errors import IrcError

FORMS = "all, bias:K, weights:LAYER or weights:LAYER@FRACTION"


@dataclass
class Layer:
    """A convolution or dense layer, and how much of it learns."""

    name: str
    op: Linear
    bias: bool = False
    channels: int = 0
    """Along the weights' last axis, counted from its start."""

    @property
    def all_channels(self) -> int:
        return self.op.weights.shape[-1]


def choose_layers(spec: str, ops: list[Linear]) -> list[Layer]:
    """Every layer, with what is asked of it. Where items overlap, the one that asks for more wins."""
    layers: dict[str, Layer] = {}
    for index, op in enumerate(ops):
        name = op.layer or f"layer{index}"
        while name in layers:
            name += f"_{index}"
        layers[name] = Layer(name, op)
    for item in spec.split(","):
        _apply(item.strip(), list(layers.values()))
    return list(layers.values())


def asks_for_all(spec: str) -> bool:
    return "all" in map(str.strip, spec.split(","))


def _apply(item: str, layers: list[Layer]) -> None:
    kind, _, argument = item.partition(":")
    if item == "all":
        for layer in layers:
            layer.bias, layer.channels = True, layer.all_channels
    elif kind == "bias":
        if not argument.isdecimal() or not 1 <= int(argument) <= len(layers):
            raise IrcError(f"update {item!r}: expected a number of layers from 1 to {len(layers)}")
        for layer in layers[-int(argument) :]:
            layer.bias = True
    elif kind == "weights" and argument:
        pattern, fraction = argument, 1.0
        if "@" in argument and all(layer.name != argument for layer in layers):
            pattern, _, text = argument.rpartition("@")
            fraction = _fraction(item, text)
        for layer in _matching(item, pattern, layers):
            wanted = math.ceil(round(fraction * layer.all_channels, 6))
            layer.channels = max(layer.channels, wanted, 1)
    else:
        raise IrcError(f"update {item!r}: expected {FORMS}, joined by commas")


def _fraction(item: str, text: str) -> float:
    try:
        fraction = float(text)
    except ValueError:
        fraction = math.nan
    if not 0 < fraction <= 1:
        raise IrcError(f"update {item!r}: the fraction must be above 0 and at most 1")
    return fraction


def _matching(item: str, pattern: str, layers: list[Layer]) -> list[Layer]:
    """A name comes before an index, since the layers of a `torch.nn.Sequential` are named by numbers."""
    if named := [layer for layer in layers if layer.name == pattern]:
        return named
    if re.fullmatch(r"-?[0-9]+", pattern) and -len(layers) <= int(pattern) < len(layers):
        return [layers[int(pattern)]]
    if matched := [layer for layer in layers if fnmatchcase(layer.name, pattern)]:
        return matched
    choices = "".join(f"\n  {index - len(layers)}: {layer.name}" for index, layer in enumerate(layers))
    raise IrcError(f"update {item!r}: no layer matches {pattern!r}; the indices and names are:{choices}")
