"""Lists a training graph's nodes, which declare all their tensors."""

from irc_compiler.frontends.common.inventory import ImportLog, Inventory, LayerEntry, TensorEntry
from irc_compiler.frontends.tte.context import CONVERTERS
from irc_compiler.frontends.tte.graph import FEEDS, Graph, Tensor


def inventory_of(graph: Graph, log: ImportLog) -> Inventory:
    layers = []
    for node in graph.nodes:
        operands, outputs = [*map(_entry, node.inputs)], [TensorEntry.of(node.output.name, node.output.spec)]
        verdict = log.verdict(node.output.name, known=node.type in CONVERTERS)
        layers.append(LayerEntry.of(node.name, node.type, operands, outputs, verdict))
    inputs = [TensorEntry.of(name, spec) for name, spec in graph.feeds.items()]
    outputs = [TensorEntry.of(name, node.output.spec) for name, node in graph.results.items()]
    return Inventory(inputs, outputs, layers, problems=log.problems)


def _entry(tensor: Tensor) -> TensorEntry:
    entry = TensorEntry.of(tensor.name, tensor.spec)
    is_stored = tensor.kind != "activation" and tensor.name not in FEEDS
    return entry.stored(tensor.spec.bytes, tensor.name) if is_stored else entry
