"""What an operator's converter works with.

Values have the graph's own NCHW shapes. An op on images is built in NHWC between two transposes, and
`permute` cancels neighbouring ones on the spot.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from irc_compiler.frontends.common import composite
from irc_compiler.frontends.common.composite import shape_of
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.tte.graph import FEEDS, Graph, Node, Tensor
from irc_compiler.ir.core.types import Array, DType, Quant, Shape, spec_of
from irc_compiler.ir.graph.base import Constant, GraphOp, constant_of
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.channels_first import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, permuted
from irc_compiler.ir.graph.indexing import Broadcast
from irc_compiler.ir.graph.logic import Cast
from irc_compiler.ir.graph.shape import Transpose
from irc_compiler.ir.support.errors import IrcError


class Context:
    def __init__(self, graph: Graph, parameters: Mapping[str, Array], feeds: Sequence[str] = FEEDS) -> None:
        self.graph = graph
        self.parameters = parameters
        self.b = ModelBuilder()
        self.values = {name: self.b.input(name, graph.feeds[name]) for name in feeds if name in graph.feeds}
        """Activations, feeds and parameters that learn, by name."""
        self.clamped: dict[tuple[str, float, float], SSAValue] = {}
        """The int8 op that stands for a layer's unclamped result within some bounds."""

    def array(self, tensor: Tensor) -> Array:
        """The contents of a constant or a parameter, as the graph declares them."""
        spec = tensor.spec
        if tensor.kind == "constant":
            try:
                found = np.asarray(tensor.meta.get("data"))
            except ValueError:
                found = np.asarray(None)
            refuse_unless(found.dtype.kind in "biuf", f"the constant {tensor.name!r} holds no numbers")
            found = np.broadcast_to(found.reshape(()), spec.shape) if found.size == 1 else found
        elif tensor.kind == "parameter" and tensor.name not in FEEDS:
            found = self.parameters[tensor.name]
        else:
            raise IrcError(f"{tensor.name!r} must be a parameter or a constant")
        listed = tensor.kind == "constant" and found.shape == (spec.size,)
        refuse_unless(
            listed or found.squeeze().shape == tuple(n for n in spec.shape if n > 1),
            f"{tensor.name!r} must have the shape {list(spec.shape)}, found {list(found.shape)}",
        )
        with np.errstate(all="ignore"):
            array = found.astype(spec.dtype)
        fits = spec.is_float or np.array_equal(array, found)
        refuse_unless(fits, f"{tensor.name!r} holds values that are not {spec.dtype}")
        return array.reshape(spec.shape)

    def scalar(self, tensor: Tensor) -> float:
        values = np.unique(self.array(tensor))
        refuse_unless(values.size == 1, f"{tensor.name!r} must be one number")
        return float(values[0])

    def stored(self, tensor: Tensor) -> SSAValue:
        """The tensor's value, whose type may have a quantiser that the graph knows nothing of."""
        if tensor.kind != "constant" and tensor.name in self.values:
            return self.values[tensor.name]
        return self.b.constant(self.array(tensor))

    def operand(self, tensor: Tensor, dtype: DType | None = None) -> SSAValue:
        """The tensor's value as plain numbers."""
        value = self.stored(tensor)
        return self.cast(value, spec_of(value).dtype if dtype is None else dtype)

    def cast(self, x: SSAValue, element: Quant | DType) -> SSAValue:
        """Converts stored values, underneath any transpose."""
        spec = spec_of(x)
        if (
            (spec.quant == element)
            if isinstance(element, Quant)
            else (not spec.quant and spec.dtype == element)
        ):
            return x
        if isinstance(x.owner, Transpose):
            return self.permute(self.cast(x.owner.operands[0], element), x.owner.permutation)
        if isinstance(x.owner, Cast) and x.owner.input.dtype == spec.dtype:
            return self.cast(x.owner.operands[0], element)
        return self.b.add(Cast, x, element=element)

    def permute(self, x: SSAValue, permutation: Sequence[int]) -> SSAValue:
        if isinstance(x.owner, Transpose):
            return self.permute(x.owner.operands[0], [x.owner.permutation[axis] for axis in permutation])
        if isinstance(x.owner, Constant):
            return self.b.constant(
                x.owner.array.transpose(permutation), permuted(spec_of(x), permutation).element
            )
        return composite.transpose(self.b, x, permutation)

    def reshape(self, x: SSAValue, shape: Sequence[int]) -> SSAValue:
        if (
            (array := constant_of(x)) is not None
            and array.size == np.prod(shape)
            and min(shape, default=1) > 0
        ):
            return self.b.constant(array.reshape(shape), spec_of(x).element)
        return composite.reshape(self.b, x, shape)

    def channels_last(self, x: SSAValue) -> SSAValue:
        refuse_unless(spec_of(x).rank == 4, f"expected a tensor of rank 4, found {spec_of(x)}")
        return self.permute(x, TO_CHANNELS_LAST)

    def channels_first(self, x: SSAValue) -> SSAValue:
        return self.permute(x, TO_CHANNELS_FIRST)

    def broadcast(self, x: SSAValue, shape: Shape) -> SSAValue:
        if shape_of(x) == shape:
            return x
        if len(shape) == spec_of(x).rank == 4:
            moved = tuple(shape[axis] for axis in TO_CHANNELS_LAST)
            return self.channels_first(self.b.add(Broadcast, self.channels_last(x), shape=moved))
        return self.b.add(Broadcast, x, shape=shape)

    def elementwise(self, kind: type[GraphOp], *operands: SSAValue, **settings: Any) -> SSAValue:
        try:
            shape = np.broadcast_shapes(*map(shape_of, operands))
        except ValueError:
            raise IrcError(f"shapes {[list(shape_of(x)) for x in operands]} do not broadcast") from None
        # A tensor of zeros or ones is read as the one number that it repeats.
        sources = [x.owner.operands[0] if isinstance(x.owner, Broadcast) else x for x in operands]
        if len(shape) != 4 or not any(map(shape_of, sources)):
            return self.broadcast(self.b.add(kind, *sources, **settings), shape)
        moved = [
            self.channels_last(self.reshape(x, (1, 1, 1, *shape_of(x))[-4:])) if shape_of(x) else x
            for x in sources
        ]
        return self.broadcast(self.channels_first(self.b.add(kind, *moved, **settings)), shape)


Converter = Callable[[Context, Node], SSAValue]
CONVERTERS: dict[str, tuple[Converter, int]] = {}
"""With the number of inputs, by the node's type."""


def converts(*types: str, inputs: int) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(types, (converter, inputs)))
        return converter

    return register
