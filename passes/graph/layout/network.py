"""A graph without its transposes: tensors, and the order in which each op holds their axes.

Transposes, and reshapes that only add or drop unit axes, are looked through. A tensor then needs one
transpose for each order that its readers want and that its producer does not give.
"""

from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, SSAValue

from irc_compiler.ir.core.types import Shape, spec_of
from irc_compiler.ir.graph.base import Constant, GraphOp
from irc_compiler.ir.graph.masks import watchers
from irc_compiler.ir.graph.shape import Reshape, Transpose
from irc_compiler.passes.graph.layout.flatten import flatten_frame, readers_of
from irc_compiler.passes.graph.layout.frames import Axes, Frame, frame_of
from irc_compiler.passes.graph.tabulation import is_uniform


@dataclass(eq=False)
class Tensor:
    value: SSAValue
    ports: list["Port"] = field(default_factory=list)
    """The producer's, and then the readers'."""
    transposes: int = 0
    """How many the graph spends on it now."""

    @property
    def is_constant(self) -> bool:
        return isinstance(self.value.owner, Constant)

    def orders(self) -> list[Axes]:
        return list(dict.fromkeys(port.order for port in self.ports))


@dataclass(eq=False)
class Node:
    """An op, and the order chosen for the axes of its frame. Without a frame there is no choice."""

    op: Operation
    frame: Frame | None
    order: Axes
    flattens: bool = False
    operands: list["Port"] = field(default_factory=list)
    results: list["Port"] = field(default_factory=list)

    @property
    def moved(self) -> bool:
        return list(self.order) != sorted(self.order)


@dataclass(eq=False)
class Port:
    """Where an op meets a tensor. Unit axes are left out, since their place does not show in memory."""

    node: Node | None
    tensor: Tensor
    original: Axes
    """The tensor's axes, in the order that the graph has here."""
    frame_axes: Axes | None = None
    """Which axis of the node's frame each of those is."""

    @property
    def order(self) -> Axes:
        return self.order_for(self.node.order) if self.node else self.original

    def order_for(self, node_order: Axes) -> Axes:
        if self.frame_axes is None:
            return self.original
        place = dict(zip(self.original, map(node_order.index, self.frame_axes), strict=True))
        return tuple(sorted(self.original, key=place.__getitem__))


def long_axes(shape: Shape) -> Axes:
    return tuple(axis for axis, extent in enumerate(shape) if extent > 1)


class Network:
    def __init__(self, block: Block) -> None:
        self.tensors: list[Tensor] = []
        self.nodes: list[Node] = []
        self._views: dict[SSAValue, tuple[Tensor, Axes]] = {}
        self._fixed: set[Operation] = set()
        for argument in block.args:
            self._define(argument, None, None)
        for op in block.ops:
            if not self._look_through(op):
                self._add(op)

    def _look_through(self, op: Operation) -> bool:
        if not isinstance(op, Transpose | Reshape) or not is_uniform(op.input):
            return False
        tensor, order = self._views[op.operands[0]]
        before, after = op.input.shape, op.output.shape
        if isinstance(op, Transpose):
            names = dict(zip(long_axes(before), order, strict=True))
            moved = tuple(names[axis] for axis in op.permutation if axis in names)
            tensor.transposes += moved != order
            order = moved
        elif [before[axis] for axis in long_axes(before)] != [after[axis] for axis in long_axes(after)]:
            return False
        self._views[op.result] = tensor, order
        return True

    def _add(self, op: Operation) -> None:
        frame = flatten = None
        if isinstance(op, GraphOp) and op not in self._fixed and not watchers(op):
            flatten = flatten_frame(op)
            frame = flatten or frame_of(op)
        if frame and _has_channel_scales(op, frame):
            frame = flatten = None
        if flatten:
            self._fixed.update(reader.op for reader in readers_of(op.results[0]) or ())
        node = Node(op, frame, tuple(range(frame.rank if frame else 0)), flattens=flatten is not None)
        self.nodes.append(node)
        for index, operand in enumerate(op.operands):
            node.operands.append(self._connect(operand, node, frame.operands[index] if frame else None))
        node.results = [self._define(result, node, frame.result if frame else None) for result in op.results]

    def _define(self, value: SSAValue, node: Node | None, axes: Axes | None) -> Port:
        self.tensors.append(tensor := Tensor(value))
        self._views[value] = tensor, long_axes(spec_of(value).shape)
        return self._connect(value, node, axes)

    def _connect(self, value: SSAValue, node: Node | None, axes: Axes | None) -> Port:
        tensor, order = self._views[value]
        frame_axes = None if axes is None else tuple(axes[a] for a in long_axes(spec_of(value).shape))
        tensor.ports.append(port := Port(node, tensor, order, frame_axes))
        return port


def _has_channel_scales(op: Operation, frame: Frame) -> bool:
    """Such a tensor cannot be reshaped freely, and some ops need its scales on the last axis."""
    tensors = zip((*op.operands, *op.results), (*frame.operands, frame.result), strict=True)
    return any(axes is not None and not is_uniform(spec_of(value)) for value, axes in tensors)
