"""A linear op as a matrix product: its data, its scratch, and the calls that multiply one or two pixels."""

from collections.abc import Iterator
from dataclasses import replace

from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.targets.dsp.codings import Bytes
from irc_compiler.passes.codegen.targets.dsp.epilogue import Channels
from irc_compiler.passes.codegen.targets.dsp.finish import CYCLES_PER_SUM, SUM_BYTES, Sums, finish
from irc_compiler.passes.codegen.targets.dsp.gather import Gather
from irc_compiler.passes.codegen.targets.dsp.product import Product, pack, unrolling
from irc_compiler.passes.codegen.targets.dsp.repacking import (
    CYCLES_PER_WEIGHT,
    block_bytes,
    block_channels,
    repack,
)
from irc_compiler.passes.codegen.targets.dsp.weights import Weights

_LEAST_SINGLE_UNROLL = 16
"""A step for one pixel is so short that even a small layer feels the loop around it."""


class Matrix:
    """For each group of a convolution, a product over `pixels` windows of `runs` stretches of input.

    The scratch holds the weights' table or a block of weights that learn, the widened inputs and the int32
    sums, each only if it is needed.
    """

    def __init__(self, op: Linear, pixels: int, runs: int = 1, groups: int = 1) -> None:
        self.op, self.pixels, self.groups = op, pixels, groups
        self.channels = Channels.of(op)
        self.weights = Weights.of(self.channels.numbers, groups)
        self.count, self.depth = op.channels // groups, self.channels.numbers.filters.shape[1]
        self.learns = self.channels.numbers.learns
        if self.learns:
            self.weights = replace(self.weights, coding=Bytes(merged=False))
            self.count = block_channels(op.channels, self.depth)
        self.gather = Gather(runs, self.depth // runs, min(pixels, 2), op.input.zero_point)
        self._unroll = max(unrolling(op.macs()), _LEAST_SINGLE_UNROLL if pixels == 1 else 0)

    def product(self, pixels: int, *, direct: bool = False) -> Product:
        return Product(
            depth=self.depth,
            channels=self.count,
            pixels=pixels,
            pitch=None if direct else self.gather.pitch,
            unsigned=self.op.input.dtype.kind == "u",
            coding=self.weights.coding,
            has_offsets=bool(self.weights.offsets.any()),
            epilogue=self.channels.epilogue,
            output_pitch=self.op.channels if self.channels.epilogue else self.count,
            # A pixel that is left over from the pairs is rare, so its code is kept small.
            unroll=self._unroll if pixels == self.gather.pitch else unrolling(0),
        )

    @property
    def weights_scratch_bytes(self) -> int:
        return block_bytes(self.product(1)) if self.learns else self.weights.table_scratch_bytes

    def cycles(self, *, pointwise: bool) -> float:
        finishing = 0 if self.channels.epilogue else CYCLES_PER_SUM * self.count
        parts, packing = (
            self.op.channels // self.count,
            self.learns * CYCLES_PER_WEIGHT * self.op.weights.size,
        )
        if pointwise and self.pixels == 1:
            return parts * (self.product(1, direct=True).cycles + finishing) + packing
        together = self.gather.pitch
        pixel = self.gather.cycles + self.product(together).cycles / together + finishing
        return parts * self.pixels * pixel + packing

    def sums_offset(self, *, pointwise: bool) -> int:
        widened = 0 if pointwise and self.pixels == 1 else self.gather.scratch_bytes
        return self.weights_scratch_bytes + widened

    def scratch_bytes(self, *, pointwise: bool) -> int:
        sums = 0 if self.channels.epilogue else SUM_BYTES * self.count * self.gather.pitch
        return self.sums_offset(pointwise=pointwise) + sums


class Multiplier:
    """Emits a `Matrix` into a kernel's function. Making one emits what all pixels share."""

    def __init__(self, frame: Frame, matrix: Matrix, *, pointwise: bool) -> None:
        self.frame, self.matrix = frame, matrix
        if matrix.learns:
            self._packed, self._group_bytes = frame.scratch, 0
        else:
            data = pack(matrix.channels, matrix.weights, matrix.gather.order(), matrix.groups)
            self._packed, self._group_bytes = frame.constant("weights", data), data.shape[1]
        self._block_start: Index = 0
        self._table = matrix.weights.pair_table(frame)
        self._sums_offset = matrix.sums_offset(pointwise=pointwise)

    @property
    def steps(self) -> Pointer:
        """Where the widened inputs go."""
        return (self.frame.scratch + self.matrix.weights_scratch_bytes).view(I32)

    def blocks(self) -> Iterator[None]:
        """A loop over the blocks of weights that learn. Constant weights are one block."""
        matrix = self.matrix
        if not matrix.learns:
            yield
            return
        for start in self.frame.b.loop(0, matrix.op.channels, matrix.count, name="block"):
            self._block_start = start
            repack(self.frame, matrix.op, matrix.product(1), matrix.gather, self._block_start, self._packed)
            yield

    def gathered(self, pixels: int, output: Pointer, pixel: Index, group: Index = 0) -> None:
        """Multiply what is in `steps`. `output` is channel 0 of the first pixel, whose number is `pixel`."""
        self._multiply(self.matrix.product(pixels), self.steps, output, pixel, group)

    def pointwise(self, source: Pointer, result: Pointer, first: Index, count: Index, odd: bool) -> None:
        """`count` windows that follow each other in the input. `odd` says whether that number can be odd."""
        b, matrix = self.frame.b, self.matrix
        if matrix.pixels > 1:
            for pair in b.loop(count // 2, name="pair"):
                for pixel in range(2):
                    start = source + pair * (2 * matrix.depth) + pixel * matrix.depth
                    matrix.gather.widen(b, self.steps + pixel, 0, start)
                self.gathered(2, result + pair * (2 * matrix.op.channels), first + pair * 2)
        if odd:
            with b.when((count & 1).ne(0) if isinstance(count, Value) else count % 2 == 1):
                last, product = count - 1, matrix.product(1, direct=True)
                self._multiply(
                    product, source + last * matrix.depth, result + last * matrix.op.channels, first + last, 0
                )

    def _multiply(
        self, product: Product, inputs: Pointer, output: Pointer, pixel: Index, group: Index
    ) -> None:
        b, packed, first = (
            self.frame.b,
            self._packed + group * self._group_bytes,
            group * product.channels + self._block_start,
        )
        if product.epilogue:
            product(b, inputs, packed, output + first, self._table)
            return
        sums = Sums(
            self.frame.scratch + self._sums_offset,
            product.pixels,
            product.channels,
            pixel,
            first,
            on_byte=product.channels % 8 == 0,
        )
        product(b, inputs, packed, sums.start, self._table)
        finish(self.frame, self.matrix.op, sums, output)
