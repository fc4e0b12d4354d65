"""Convolutions and dense layers on int8."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.linear import Conv2D, Convolution, Dense, DepthwiseConv2D, Linear
from irc_compiler.ir.graph.window import Sweep
from irc_compiler.ir.loop.types import I8, I16, Type
from irc_compiler.ir.loop.values import Index
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.masks import clamp_mask
from irc_compiler.passes.codegen.epilogue.steps import only_requantizes
from irc_compiler.passes.codegen.kernel import Frame, Kernel, RowKernel, Rows
from irc_compiler.passes.codegen.layer.numbers import LayerNumbers, layer_numbers
from irc_compiler.passes.codegen.layer.packing import StoredWeights, fits_int8
from irc_compiler.passes.codegen.targets.host.bands import used_taps
from irc_compiler.passes.codegen.targets.host.instructions import InstructionSet, Product, instruction_set
from irc_compiler.passes.codegen.targets.host.lanewise import LanewiseDriver
from irc_compiler.passes.codegen.targets.host.products import ProductDriver
from irc_compiler.passes.codegen.targets.host.requantization import ChannelScales, Requantization
from irc_compiler.passes.codegen.targets.host.tile import Accumulators

L = TypeVar("L", bound=Linear)
C = TypeVar("C", bound=Convolution)


@dataclass(frozen=True)
class Int8Arithmetic:
    """Tiles sum products of stored inputs. The input's zero point is folded into the bias."""

    isa: InstructionSet
    op: Linear
    weights: Array
    """Less their zero points, with output channels first."""
    offsets_inputs: bool
    """Whether the kernel adds the product's `input_offset`."""

    @cached_property
    def product(self) -> Product:
        quads = self.isa.byte_product
        # Packed weights are unpacked in pairs.
        if quads and self.narrow_weight == I8 and not self.stored.codebook:
            return quads if self.offsets_inputs or not quads.input_offset else self.isa.integer_product
        return self.isa.integer_product

    @cached_property
    def numbers(self) -> LayerNumbers:
        """Of the taps that are used."""
        whole, used = layer_numbers(self.op), self.weights.reshape(len(self.weights), -1)
        return whole if used.shape == whole.filters.shape else replace(whole, filters=used)

    @cached_property
    def scales(self) -> ChannelScales:
        return ChannelScales.of(self.numbers, self.product.input_offset)

    @property
    def stored(self) -> StoredWeights:
        return layer_numbers(self.op).stored

    @cached_property
    def finish(self) -> Requantization | Accumulators:
        if only_requantizes(self.op, "tflite") and self.op.output.dtype == np.int8:
            return self.scales.cheapest(self.isa)
        return Accumulators()

    @cached_property
    def narrow_weight(self) -> Type:
        return I8 if fits_int8(self.weights) else I16

    def tables(self, channels: Array) -> Array:
        if isinstance(self.finish, Requantization):
            return self.scales.tables(self.finish, channels)
        biases = self.numbers.folded_bias(self.product.input_offset).astype(np.int32)
        return np.asarray(biases[channels.reshape(len(channels), -1)].view(np.int8))


class Int8Linear(Kernel[L]):
    """Checks that a layer is ordinary, and holds its constants."""

    offsets_inputs = False

    @cached_property
    def weights(self) -> Array:
        """With output channels first."""
        shape = list(self.op.weights.shape)
        shape[0], shape[self.op.channel_axis] = self.op.channels, shape[0]
        return layer_numbers(self.op).filters.reshape(shape)

    def arithmetic(self, weights: Array) -> Int8Arithmetic:
        return Int8Arithmetic(instruction_set(self.target), self.op, weights, self.offsets_inputs)

    def fits(self) -> bool:
        op = self.op
        return op.input.dtype == np.int8 and not layer_numbers(op).learns

    def writes_side_results(self) -> bool:
        return clamp_mask(self.op) is not None


class Int8Convolution(Int8Linear[C], RowKernel[C]):
    @property
    @abstractmethod
    def driver(self) -> ProductDriver | LanewiseDriver: ...

    def window(self, weights: Array) -> tuple[Int8Arithmetic, Sweep, Sweep, Array]:
        """A driver's first arguments, without the taps that only see padding."""
        (down, rows), (along, columns) = map(used_taps, self.op.sweeps)
        used = weights[:, rows, columns]
        return self.arithmetic(used), down, along, used

    def work(self) -> Work:
        return Work(self.op.input.shape[0] * self.driver.cycles())

    def scratch_bytes(self) -> int:
        return self.driver.scratch_bytes()

    def emit_rows(self, frame: Frame, source: Rows, result: Rows, first: Index, end: Index) -> None:
        self.driver.emit_rows(frame, source, result, first, end)


class VectorConvolution(Int8Convolution[Conv2D | DepthwiseConv2D]):
    """A depthwise layer with one input channel is an ordinary convolution too."""

    name = "vector_conv2d"
    implements = (Conv2D, DepthwiseConv2D)
    offsets_inputs = True

    def fits(self) -> bool:
        return super().fits() and (isinstance(self.op, Conv2D) or self.op.input.shape[3] == 1)

    @cached_property
    def driver(self) -> ProductDriver:
        groups = self.op.groups if isinstance(self.op, Conv2D) else 1
        return ProductDriver(*self.window(self.weights), self.op.input.zero_point, groups)


class VectorDepthwise(Int8Convolution[DepthwiseConv2D]):
    name = "vector_depthwise"
    implements = DepthwiseConv2D

    @cached_property
    def driver(self) -> LanewiseDriver:
        return LanewiseDriver(
            *self.window(self.weights[..., 0]), self.op.multiplier, self.op.input.zero_point
        )


class VectorDense(Int8Linear[Dense]):
    """A 1x1 convolution over one column of pixels."""

    name = "vector_dense"
    implements = Dense
    offsets_inputs = True

    @property
    def rows(self) -> int:
        return self.op.output.size // self.op.channels

    @cached_property
    def driver(self) -> ProductDriver:
        weights = self.weights[:, None, None]
        return ProductDriver(self.arithmetic(weights), Sweep(self.rows, 1), Sweep(1, 1), weights, padding=0)

    def work(self) -> Work:
        return Work(self.driver.cycles())

    def scratch_bytes(self) -> int:
        return self.driver.scratch_bytes()

    def emit(self, frame: Frame) -> None:
        source, result = Rows(frame.input, self.op.input.shape[-1]), Rows(frame.output, self.op.channels)
        self.driver.emit_rows(frame, source, result, 0, self.rows)
