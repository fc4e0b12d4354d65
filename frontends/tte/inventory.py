"""Lists a training graph's nodes, which declare all their tensors."""

from dataclasses import replace

from irc_compiler.frontends.common.inventory import ImportLog, Inventory, LayerEntry, TensorEntry
from irc_compiler.frontends.tte.context import CONVERTERS
from irc_compiler.frontends.tte.graph import FEEDS, Graph, Tensor


def inventory_of(graph: Graph, log: ImportLog) -> Inventory:
    layers = []
    for node in graph.nodes:
        inputs = [TensorEntry.of(x.name, x.spec) for x in node.inputs if not _is_stored(x)]
        weights = [
            replace(TensorEntry.of(x.name, x.spec), stored_bytes=x.spec.bytes, storage=x.name)
            for x in filter(_is_stored, node.inputs)
        ]
        outputs = [TensorEntry.of(node.output.name, node.output.spec)]
        verdict = log.verdict(node.output.name, known=node.type in CONVERTERS)
        layers.append(LayerEntry(node.name, node.type, inputs, weights, outputs, verdict))
    inputs = [TensorEntry.of(name, spec) for name, spec in graph.feeds.items()]
    outputs = [TensorEntry.of(name, node.output.spec) for name, node in graph.results.items()]
    return Inventory(inputs, outputs, layers, problems=log.problems)


def _is_stored(tensor: Tensor) -> bool:
    return tensor.kind != "activation" and tensor.name not in FEEDS
