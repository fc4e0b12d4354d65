"""Spatial ops on NCHW tensors, as PyTorch and ONNX have them. `convert-layout` replaces them all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from xdsl.ir import Block

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.types import Array, Shape, Spec
from irc_compiler.ir.graph.base import GraphOp
from irc_compiler.ir.graph.indexing import ResizeLinear
from irc_compiler.ir.graph.linear import Conv2D
from irc_compiler.ir.graph.pool import AvgPool2D, MaxPool2D
from irc_compiler.ir.graph.products import ConvTranspose2D
from irc_compiler.ir.graph.shape import ResizeNearest

TO_CHANNELS_LAST, TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def permuted(spec: Spec, permutation: Sequence[int]) -> Spec:
    quant = spec.quant
    if quant and quant.axis is not None:
        quant = quant.with_axis(permutation.index(quant.axis))
    return replace(spec, shape=tuple(spec.shape[axis] for axis in permutation), quant=quant)


class ChannelsFirst(GraphOp):
    """Trait: the op `twin`, with its properties, but with NCHW activations and OIHW weights."""

    twin: ClassVar[type[GraphOp]]

    def __init_subclass__(cls) -> None:
        for name, declared in cls.twin.declared.items():
            setattr(cls, name, declared)
        cls.name, cls.arity = f"{cls.twin.name}_nchw", cls.twin.arity
        super().__init_subclass__()

    def channels_last(self) -> GraphOp:
        """The twin, outside any graph."""
        specs = [*self.inputs[:2], self.output]
        require(all(spec.rank == 4 for spec in specs), "input, weights and result must have rank 4")
        *operands, result = (permuted(spec, TO_CHANNELS_LAST) for spec in specs)
        arguments = Block(arg_types=[spec.type for spec in (*operands, *self.inputs[2:])]).args
        settings: dict[str, Any] = self.settings()
        return self.twin.build(arguments, result.type, **settings)

    def infer_shape(self) -> Shape:
        shape = self.channels_last().infer_shape()
        return tuple(shape[axis] for axis in TO_CHANNELS_FIRST)

    def check_types(self) -> None:
        self.channels_last().check()

    def macs(self) -> int:
        return self.channels_last().macs()

    def evaluate(self, *operands: Array) -> Array:
        moved = [x.transpose(TO_CHANNELS_LAST) for x in operands[:2]]
        return self.channels_last().evaluate(*moved, *operands[2:]).transpose(TO_CHANNELS_FIRST)


class Conv2DNchw(ChannelsFirst):
    twin = Conv2D


class ConvTranspose2DNchw(ChannelsFirst):
    twin = ConvTranspose2D


class MaxPool2DNchw(ChannelsFirst):
    twin = MaxPool2D


class AvgPool2DNchw(ChannelsFirst):
    twin = AvgPool2D


class ResizeNearestNchw(ChannelsFirst):
    twin = ResizeNearest


class ResizeLinearNchw(ChannelsFirst):
    twin = ResizeLinear
