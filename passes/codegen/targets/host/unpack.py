"""Expands packed weights into scratch, a vector of codes at a time."""

from functools import cache

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import CONST_PTR, I8, I16, INDEX, PTR, Type
from irc_compiler.ir.loop.values import Pointer, Value
from irc_compiler.ir.support.arithmetic import round_up
from irc_compiler.passes.codegen.kernel import Frame
from irc_compiler.passes.codegen.layer.packing import Codebook, pack_bits
from irc_compiler.passes.codegen.targets.host.instructions import SEGMENT_BYTES, InstructionSet


def pack_rows(isa: InstructionSet, codebook: Codebook, rows: Array) -> Array:
    return pack_bits(codebook.codes(rows), codebook.bits, isa.bytes).view(np.int8)


def unpacked_bytes(isa: InstructionSet, count: int, weight: Type) -> int:
    """Room for this many weights, and for the spare codes of their last vector."""
    return round_up(count, 4 * isa.bytes) * weight.bytes


def unpack(
    frame: Frame, isa: InstructionSet, codebook: Codebook, codes: Pointer, size: int, to: Pointer
) -> None:
    """Expand a row of `pack_rows`, `size` bytes long, into the elements of `to`."""
    table = frame.constant("codebook", np.resize(codebook.values, SEGMENT_BYTES).astype(np.int8))
    frame.b.call(_expansion(isa.look_up, codebook.bits, codebook.uniform, to.element), to, codes, table, size)


@cache
def _expansion(look_up: Routine, bits: int, uniform: bool, weight: Type) -> Routine:
    vector = look_up.parameters["left"]
    lanes, per_byte = vector.lanes, 8 // bits

    def body(b: FunctionBuilder, to: Pointer, codes: Pointer, table: Pointer, size: Value) -> None:
        values = table.load(0, SEGMENT_BYTES).shuffle([lane % SEGMENT_BYTES for lane in range(lanes)])
        for at in b.loop(0, size, lanes):
            # There is no shift of bytes, and the mask drops what a shift of words brings in.
            words = codes.load(at, type=I16.x(lanes // 2))
            for field in range(per_byte):
                code = (words >> field * bits).bitcast(I8.x(lanes)) & (1 << bits) - 1
                found = code + values.lane(0) if uniform else b.compute(look_up, values, code)
                (to.view(weight) + at * per_byte).store(field * lanes, found.to(weight))

    return Routine(
        "unpack_weights", {"to": PTR, "codes": CONST_PTR, "table": CONST_PTR, "size": INDEX}, body, {}
    )
