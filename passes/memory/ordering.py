"""Orders of steps that keep few bytes live at once."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx

from irc_compiler.passes.memory.dataflow import Dataflow
from irc_compiler.passes.memory.peaks import footprint, live_at_start, peak_floor, peak_of, run_step

MOST_CHOICES = 16
"""The search tries this many of the ready steps, those that became ready last."""
SMALL_GRAPH_STATES = 20_000
"""A small graph's beam widens until the whole search may keep this many states."""


def low_peak_order(flow: Dataflow, beam: int) -> list[int]:
    """The best order found, as indices of steps. The present order stays unless another has a lower peak."""
    best = list(range(len(flow.steps)))
    peak, floor = peak_of(flow, best), peak_floor(flow)
    dependencies = dependency_graph(flow)
    for order in (_on_demand(flow, dependencies), _depth_first(flow, dependencies)):
        if (lower := peak_of(flow, order)) < peak:
            best, peak = order, lower
    if beam < 1 or peak <= floor:
        return best
    width = max(beam, SMALL_GRAPH_STATES // len(best))
    return _BeamSearch(flow, dependencies).order_below(peak, floor, width) or best


def dependency_graph(flow: Dataflow) -> nx.DiGraph:
    """An edge runs from each step to those that must follow it."""
    graph = nx.DiGraph()
    graph.add_nodes_from(range(len(flow.steps)))
    for index, step in enumerate(flow.steps):
        graph.add_edges_from((index, reader) for buffer in step.results for reader in buffer.readers)
        graph.add_edges_from((earlier, index) for earlier in step.after)
    return graph


def _on_demand(flow: Dataflow, dependencies: nx.DiGraph) -> list[int]:
    """The present order, with what is computed from states and constants alone put off until it is needed.

    A training step has many such steps, all ready from the start, and the beam search would take them early.
    """
    deferred: set[int] = set()
    for index, step in enumerate(flow.steps):
        needed = dependencies.out_degree(index) and not step.after
        if needed and all(buffer.writer in deferred for buffer in step.reads):
            deferred.add(index)
    end = len(flow.steps)
    demands = nx.DiGraph()
    demands.add_edges_from((end, index) for index in range(end) if index not in deferred)
    demands.add_edges_from((later, earlier) for earlier, later in dependencies.edges)
    return list(nx.dfs_postorder_nodes(demands, end))[:-1]


def _depth_first(flow: Dataflow, dependencies: nx.DiGraph) -> list[int]:
    """Finish one operand before starting the next, first the one whose peak most exceeds its result.

    This is Sethi and Ullman's order (1970) with sizes. It suits trees, and misjudges shared operands.
    """
    needs: dict[int, int] = {}
    demands = nx.DiGraph()
    end = len(flow.steps)

    def demand(consumer: int, producers: Sequence[int]) -> int:
        need = held = 0
        for producer in sorted(producers, key=lambda index: flow.steps[index].writes.size - needs[index]):
            demands.add_edge(consumer, producer)
            need = max(need, held + needs[producer])
            held += flow.steps[producer].writes.size
        return need

    for index, step in enumerate(flow.steps):
        needs[index] = max(footprint(step), demand(index, list(dependencies.predecessors(index))))
    demands.add_node(end)
    demand(end, [index for index, users in dependencies.out_degree if not users])
    return list(nx.dfs_postorder_nodes(demands, end))[:-1]


class _Done(NamedTuple):
    """A set of steps: all below `prefix`, and a bit for each from there on. It stays small in deep graphs."""

    prefix: int = 0
    later: int = 0

    def has(self, index: int) -> bool:
        return index < self.prefix or bool(self.later >> (index - self.prefix) & 1)

    def plus(self, index: int) -> _Done:
        bits = self.later | 1 << (index - self.prefix)
        leading = (~bits & (bits + 1)).bit_length() - 1
        return _Done(self.prefix + leading, bits >> leading)


class _State(NamedTuple):
    peak: int
    live: int
    done: _Done
    ready: tuple[int, ...]


class _BeamSearch:
    """Dynamic programming over the sets of finished steps (Liberis and Lane, 2019), cut to a beam.

    It is exact while the states fit the beam. Beyond that it favours the states with few live bytes, so it
    can miss an order that must grow before it shrinks.
    """

    def __init__(self, flow: Dataflow, dependencies: nx.DiGraph) -> None:
        self.flow = flow
        self.before = [sorted(dependencies.predecessors(index), reverse=True) for index in dependencies]
        self.after = [list(dependencies.successors(index)) for index in dependencies]

    def order_below(self, ceiling: int, floor: int, width: int) -> list[int] | None:
        """An order whose peak is under `ceiling`. Peaks up to `floor` are unavoidable, so count as equal."""
        sources = tuple(index for index, before in enumerate(self.before) if not before)
        states = [_State(floor, live_at_start(self.flow), _Done(), sources)]
        history: list[list[tuple[int, int]]] = []
        for _ in self.flow.steps:
            reached: dict[_Done, tuple[int, int, int, int, _Done]] = {}
            for parent, state in enumerate(states):
                for peak, live, index, done in self._moves(state):
                    if peak < (reached[done][0] if done in reached else ceiling):
                        reached[done] = peak, live, index, parent, done
            if not reached:
                return None
            kept = heapq.nsmallest(width, reached.values())
            history.append([(index, parent) for _, _, index, parent, _ in kept])
            states = [
                _State(peak, live, done, self._ready(states[parent].ready, index, done))
                for peak, live, index, parent, done in kept
            ]
        order, parent = [], 0
        for moves in reversed(history):
            index, parent = moves[parent]
            order.append(index)
        return order[::-1]

    def _moves(self, state: _State) -> list[tuple[int, int, int, _Done]]:
        moves = []
        for index in state.ready[:MOST_CHOICES]:
            done = state.done.plus(index)
            during, live = run_step(self.flow.steps[index], state.live, done.has)
            move = max(state.peak, during), live, index, done
            if during <= state.peak and live <= state.live:
                return [move]  # it costs nothing now and only helps later steps, so no other can be better
            moves.append(move)
        return moves

    def _ready(self, ready: tuple[int, ...], index: int, done: _Done) -> tuple[int, ...]:
        enabled = tuple(user for user in self.after[index] if all(map(done.has, self.before[user])))
        position = ready.index(index)
        return enabled + ready[:position] + ready[position + 1 :]
