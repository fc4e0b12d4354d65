"""Writing an op's `clamp_mask` while its results are made."""

from collections.abc import Iterator, Sequence

from irc_compiler.ir.graph.base import GraphOp, side_results
from irc_compiler.ir.graph.masks import ClampMask
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I32, INDEX, U8
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.passes.codegen.kernel import Frame


def clamp_mask(op: GraphOp) -> ClampMask | None:
    """The op's mask, if that is its one side result."""
    sides = side_results(op)
    return sides[0] if len(sides) == 1 and isinstance(sides[0], ClampMask) else None


def within(unclamped: Value, low: float, high: float) -> Value:
    """1 or 0 in each int32 lane."""
    b, flags = unclamped.b, I32.x(unclamped.type.lanes)
    return b.select((unclamped >= low) & (unclamped <= high), b.const(1, flags), b.const(0, flags))


def byte_of(flags: Sequence[Value]) -> Value:
    """From up to eight scalars that are 0 or 1, lowest bit first."""
    byte = flags[0]
    for bit, flag in enumerate(flags[1:], 1):
        byte |= flag << bit
    return byte.to(U8)


def octets(b: FunctionBuilder, channels: int) -> Iterator[tuple[Index, int]]:
    """(byte, how many channels it holds) for a loop over the whole bytes of a pixel, and for the rest."""
    whole, rest = divmod(channels, 8)
    for byte in b.loop(whole, name="byte"):
        yield byte, 8
    if rest:
        yield whole, rest


class MaskWriter:
    """A pixel is one run along the last axis. Pixels count through the whole tensor, whatever rings exist."""

    def __init__(self, frame: Frame, mask: ClampMask) -> None:
        self.b, self.start = frame.b, frame.side_result(mask)
        self.channels, self.pixel_bytes = (mask.input.shape or (1,))[-1], mask.output.shape[-1]

    def at(self, pixel: Index) -> Pointer:
        return self.start + pixel * self.pixel_bytes

    def write(self, pixel: Index, channel: Index, flags: Value) -> None:
        """Set the bits of successive channels, in any order of calls. `flags` come from `within`."""
        b, lanes, row = self.b, flags.type.lanes, self.at(pixel)
        for first in range(0, lanes, 8):
            count = min(lanes - first, 8)
            bits = byte_of([flags.lane(first + lane) for lane in range(count)]).to(I32)
            start = b.coerce(channel + first, INDEX)
            # The last channel also clears the spare bits after it.
            field = b.select(
                (start + count).eq(self.channels), b.const(-1, I32), b.const((1 << count) - 1, I32)
            )
            shift = (start & 7).to(I32)
            self._merge(row + (start >> 3), bits << shift, field << shift)
            if count > 1:
                with b.when(shift > 8 - count):
                    self._merge(row + (start >> 3) + 1, bits >> 8 - shift, field >> 8 - shift)

    @staticmethod
    def _merge(byte: Pointer, bits: Value, field: Value) -> None:
        byte[0] = (byte[0].to(I32) & (field ^ -1) | bits).to(U8)
