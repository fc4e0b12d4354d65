"""Training graphs of the Tiny Training Engine: one step, forward and backward, serialised as JSON."""

from collections.abc import Mapping
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from irc_compiler.frontends.common.inventory import ImportLog, Inventory
from irc_compiler.frontends.common.options import ReadOptions
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.tte.context import Context
from irc_compiler.frontends.tte.graph import Graph, parse_graph
from irc_compiler.frontends.tte.importer import (
    convert,
    gradient_module,
    require_parameters,
    supported_operators,
)
from irc_compiler.frontends.tte.inventory import inventory_of
from irc_compiler.frontends.tte.parameters import read_bytes, read_parameters, read_scales
from irc_compiler.frontends.tte.training import training_module
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.support.errors import IrcError

__all__ = ["read", "read_inventory", "read_training_graph", "supported_operators"]


def read_training_graph(
    graph: Path,
    params: Path,
    scales: Path | None = None,
    *,
    train: bool = False,
    rounding: str = "stochastic",
    learning_rate: float | None = None,
) -> ModuleOp:
    """A function from input and label to the loss and the gradients, or with `train` a training module."""
    options = ReadOptions({}, params, scales, train, rounding, learning_rate)
    return read(read_bytes(Path(graph)), graph, options)


def _parameters(graph: Graph, options: ReadOptions) -> Mapping[str, Array]:
    refuse_unless(not options.input_shapes, "a training graph's shapes are fixed")
    if options.params is None:
        raise IrcError("a training graph needs its parameters: give --params with a pickle or an .npz file")
    parameters = read_parameters(Path(options.params))
    require_parameters(graph, parameters, str(options.params))
    return parameters


def read_inventory(data: bytes, path: Path, options: ReadOptions) -> Inventory:
    graph, log = parse_graph(data), ImportLog()
    with log.attempt():
        convert(Context(graph, _parameters(graph, options)), graph.nodes, log)
    return inventory_of(graph, log)


def read(data: bytes, path: Path, options: ReadOptions) -> ModuleOp:
    graph = parse_graph(data)
    parameters = _parameters(graph, options)
    if not options.train:
        return gradient_module(graph, parameters)
    scales = None if options.scales is None else read_scales(Path(options.scales))
    return training_module(graph, parameters, scales, options.update_rounding, options.learning_rate)
