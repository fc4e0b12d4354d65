"""The int16 register tile, with two products in each `smlad`."""

from collections.abc import Sequence

from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Index, Pointer
from irc_compiler.passes.codegen.arm.intrinsics import EVEN_BYTES, MULTIPLY_PAIRS, ODD_BYTES
from irc_compiler.passes.codegen.drivers.im2col.windows import Layout, Slots
from irc_compiler.passes.codegen.drivers.int16.products import Int16Tile, LoadWeights, Sums
from irc_compiler.passes.codegen.kernel import Frame

_LONGEST_INLINE_COPY = 64


class _WordCopies(Layout):
    """The C library is slow on short runs, and takes bytes where they do not start on a word."""

    def copy(self, frame: Frame, slots: Slots, run: Index, part: range, source: Pointer) -> None:
        to, count = self.place(slots, run, part.start), len(part)
        if count > _LONGEST_INLINE_COPY:
            frame.b.copy(to, source, count)
            return
        for at in frame.b.loop(0, count - 1, 2, unroll=8):
            to.store(at, source.load(at, type=I32, unaligned=True), unaligned=True)
        if count % 2:
            to[count - 1] = source[count - 1]


class DspInt16Tile(Int16Tile):
    name = "dsp_i16"
    step_inputs = (0, 2, 1, 3)
    layout_class = _WordCopies

    def step(self, b: FunctionBuilder, sums: Sums, inputs: Sequence[Pointer], weights: LoadWeights) -> None:
        words = [weights(4 * i, I32) for i in range(len(sums[0]))]
        for at, widen in ((0, EVEN_BYTES), (2, ODD_BYTES)):
            pairs = [source.load(at, type=I32, unaligned=True) for source in inputs]
            for i, word in enumerate(words):
                factors = b.compute(widen, word)
                for totals, pair in zip(sums, pairs, strict=True):
                    totals[i].set(b.compute(MULTIPLY_PAIRS, pair, factors, totals[i].get()))
