"""The vector instruction sets: one row each, with the few operations that LLVM cannot find alone."""

from collections.abc import Callable
from dataclasses import dataclass

from irc_compiler.ir.loop.builder import FunctionBuilder, Routine
from irc_compiler.ir.loop.types import I8, I16, I32, Type
from irc_compiler.ir.loop.values import Value
from irc_compiler.ir.targets import Target

SEGMENT_BYTES = 16
"""Packing instructions work on each 16 bytes of a vector apart."""


@dataclass(frozen=True)
class Product:
    """A multiply-accumulate. Each lane of the sum takes `group` neighbouring products of `factor`s."""

    factor: Type
    sum: Type
    multiply_add: Callable[[Value, Value, Value], Value]
    """From the sum so far and two vectors of factors, to the new sum."""
    operations: int
    """The instructions that one `multiply_add` takes."""

    @property
    def group(self) -> int:
        return self.sum.bits // self.factor.bits

    @property
    def factors(self) -> Type:
        return self.factor.x(self.sum.lanes * self.group)


@dataclass(frozen=True)
class InstructionSet:
    features: tuple[str, ...]
    lanes: int
    """Of 32 bits."""
    registers: int
    integer_product: Product
    pack_words: Routine
    """Two vectors of int32 to one of int16, limited to its range. The operands' segments alternate."""
    pack_bytes: Routine
    """Likewise from int16 to int8."""
    look_up: Routine
    """From a table of 16 bytes, repeated in each segment, and codes of 0 to 15, to the codes' bytes."""

    @property
    def bytes(self) -> int:
        return self.lanes * I32.bytes


def _routine(name: str, operand: Type, body: Callable[..., Value], intrinsic: str = "") -> Routine:
    properties = {"intrinsic": intrinsic} if intrinsic else {"inline": True}
    return Routine(name, {"left": operand, "right": operand}, body, properties)


def _pair_sums(b: FunctionBuilder, left: Value, right: Value) -> Value:
    products, count = left.to(I32) * right.to(I32), left.type.lanes
    return products.shuffle(range(0, count, 2)) + products.shuffle(range(1, count, 2))


def _pair_product(lanes: int, intrinsic: str = "") -> Product:
    """Two products of 8-bit numbers held in int16 cannot overflow their int32 sum."""
    pair_sums = _routine("pair_sums", I16.x(2 * lanes), _pair_sums, intrinsic)

    def multiply_add(total: Value, left: Value, right: Value) -> Value:
        return total + total.b.compute(pair_sums, left, right)

    return Product(I16, I32.x(lanes), multiply_add, operations=2)


def _pack(wide: Type, narrow: Type, intrinsic: str = "") -> Routine:
    def body(b: FunctionBuilder, left: Value, right: Value) -> Value:
        segment, limit = SEGMENT_BYTES // wide.scalar.bytes, 1 << (narrow.bits - 1)
        starts = [side + start for start in range(0, wide.lanes, segment) for side in (0, wide.lanes)]
        merged = left.shuffle([start + i for start in starts for i in range(segment)], right)
        return merged.max(-limit).min(limit - 1).to(narrow)

    return _routine(f"pack_{narrow}", wide, body, intrinsic)


def _look_up(b: FunctionBuilder, table: Value, codes: Value) -> Value:
    """Each bit of a code halves the candidates."""
    candidates = [table.lane(i).splat(codes.type.lanes) for i in range(SEGMENT_BYTES)]
    for bit in (1, 2, 4, 8):
        pairs = zip(candidates[::2], candidates[1::2], strict=True)
        candidates = [b.select((codes & bit).eq(0), even, odd) for even, odd in pairs]
    return candidates[0]


INSTRUCTION_SETS = (
    InstructionSet(
        features=("avx2",),
        lanes=8,
        registers=16,
        integer_product=_pair_product(8, "llvm.x86.avx2.pmadd.wd"),
        pack_words=_pack(I32.x(8), I16, "llvm.x86.avx2.packssdw"),
        pack_bytes=_pack(I16.x(16), I8, "llvm.x86.avx2.packsswb"),
        look_up=_routine("look_up", I8.x(32), _look_up, "llvm.x86.avx2.pshuf.b"),
    ),
    InstructionSet(
        features=(),
        lanes=4,
        registers=16,
        integer_product=_pair_product(4),
        pack_words=_pack(I32.x(4), I16),
        pack_bytes=_pack(I16.x(8), I8),
        look_up=_routine("look_up", I8.x(16), _look_up),
    ),
)
"""The best comes first. The last suits any CPU with vectors of 128 bits."""


def instruction_set(target: Target) -> InstructionSet:
    return next(row for row in INSTRUCTION_SETS if target.has(*row.features))
