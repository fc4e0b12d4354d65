"""Choosing each op's order so that the fewest bytes are transposed.

This is the expansion move of Boykov, Veksler and Zabih ("Fast approximate energy minimization via graph
cuts"). An order that one side of a transpose has is offered to all the ops that it can spread to, and a
minimum cut says which of them take it. That is the best choice between two layouts. Among three or more,
the result is only one that no single offer improves.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.graph.window import Windowed
from irc_compiler.passes.graph.layout.frames import Axes
from irc_compiler.passes.graph.layout.network import Network, Node, Port, Tensor

MOST_ROUNDS = 8
"""Networks settle in one or two. The limit keeps the time linear for any graph."""


def choose_orders(network: Network) -> None:
    prices = _prices(network)
    for _ in range(MOST_ROUNDS):
        offered: set[tuple[Tensor, Axes]] = set()
        improved = False
        for tensor in prices:
            orders = tensor.orders()
            for order in orders if len(orders) > 1 else ():
                if (tensor, order) not in offered:
                    improved |= _Offer(tensor, order, offered).settle(prices)
        if not improved:
            return


def _prices(network: Network) -> dict[Tensor, int]:
    """What a transpose of each tensor costs: its bytes, and then its place.

    Of two places with equal bytes the later is cheaper, so transposes sink. On the way into a layer the
    earlier one is. Either way they move off the layer, which can then absorb the ops beside it.
    """
    after_layer = _beside_layers((node, node.operands, node.results) for node in network.nodes)
    before_layer = _beside_layers((node, node.results, node.operands) for node in reversed(network.nodes))
    count = len(network.tensors)
    per_byte = count * sum(len(tensor.ports) for tensor in network.tensors) + 1  # outweighs all the places
    return {
        tensor: spec_of(tensor.value).bytes * per_byte
        + (place if tensor in before_layer and tensor not in after_layer else count - place)
        for place, tensor in enumerate(network.tensors)
        if not tensor.is_constant
    }


def _beside_layers(steps: Iterable[tuple[Node, list[Port], list[Port]]]) -> set[Tensor]:
    """The tensors that are reached from a layer, through ops that have a choice."""
    reached: set[Tensor] = set()
    for node, entries, exits in steps:
        passes_on = node.frame and any(port.tensor in reached for port in entries)
        if passes_on or isinstance(node.op, Linear | Windowed):
            reached.update(port.tensor for port in exits)
    return reached


class _Offer:
    """A new order for some tensors, and for the ops between them."""

    def __init__(self, start: Tensor, order: Axes, offered: set[tuple[Tensor, Axes]]) -> None:
        self.tensors = {start: order}
        self.nodes: dict[Node, Axes] = {}
        self.offered = offered
        offered.add((start, order))
        pending = [start]
        while pending:
            for port in pending.pop().ports:
                pending += self._spread(port)

    def _spread(self, port: Port) -> list[Tensor]:
        """Take in the port's op if it can agree with the offer so far. Returns the tensors that this adds."""
        node, wanted = port.node, self.tensors[port.tensor]
        if node is None or node in self.nodes or port.order == wanted:
            return []
        order = _node_order(node, port, wanted)
        if order is None:
            return []
        added: dict[Tensor, Axes] = {}
        for other in (*node.operands, *node.results):
            tensor, changed = other.tensor, other.order_for(order)
            if changed == other.order or tensor.is_constant:
                continue
            if tensor not in self.tensors and (tensor, changed) not in self.offered:
                added.setdefault(tensor, changed)
            if self.tensors.get(tensor, added.get(tensor)) != changed:
                return []
        self.nodes[node] = order
        self.tensors.update(added)
        self.offered.update(added.items())
        return list(added)

    def settle(self, prices: dict[Tensor, int]) -> bool:
        """Move the ops that lower the total price most, and say whether there were any.

        A tensor pays for each order that some port holds. Edges without a capacity cannot be cut, so a
        price is paid as soon as one of the ops behind it lies on that side.
        """
        if not self.nodes:
            return False
        import networkx as nx  # slow to import, and many models have no transpose

        flow: nx.DiGraph[Hashable] = nx.DiGraph()
        flow.add_nodes_from(["stay", "move"])
        at_stake = 0
        for tensor, new in self.tensors.items():
            held, movers = set(), defaultdict(list)
            for port in tensor.ports:
                if port.node in self.nodes and port.order_for(self.nodes[port.node]) != port.order:
                    movers[port.order].append(port.node)
                else:
                    held.add(port.order)
            for old, nodes in movers.items():
                if new not in held:
                    flow.add_edge("stay", (tensor, new), capacity=prices[tensor])
                    flow.add_edges_from(((tensor, new), node) for node in nodes)
                if old not in held:
                    flow.add_edge((tensor, old), "move", capacity=prices[tensor])
                    flow.add_edges_from((node, (tensor, old)) for node in nodes)
                    at_stake += prices[tensor]
        price, (_, moving) = nx.minimum_cut(flow, "stay", "move", flow_func=nx.flow.boykov_kolmogorov)
        if price >= at_stake:
            return False
        for node, order in self.nodes.items():
            if node in moving:
                node.order = order
        return True


def _node_order(node: Node, port: Port, wanted: Axes) -> Axes | None:
    """An order for the node in which the port holds its tensor as wanted."""
    if node.frame is None or port.frame_axes is None:
        return None
    pinned = node.frame.pinned
    in_frame = dict(zip(port.original, port.frame_axes, strict=True))
    known = list(dict.fromkeys(in_frame[axis] for axis in wanted if in_frame[axis] not in pinned))
    free = [axis for axis in node.order if axis not in pinned]
    # The tensor says nothing about its unit axes. The batch stays first, and others keep to a neighbour.
    order = list(known)
    for place, axis in enumerate(free):
        if axis not in known:
            following = next((later for later in free[place:] if later in known), None)
            if place == 0:
                order.insert(0, axis)
            elif following is None:
                order.insert(order.index(free[place - 1]) + 1, axis)
            else:
                order.insert(order.index(following), axis)
    for axis in pinned:
        order.insert(axis, axis)
    return tuple(order) if port.order_for(tuple(order)) == wanted else None
