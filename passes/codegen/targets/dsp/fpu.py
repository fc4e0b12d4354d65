"""The scalar floating-point unit of a Cortex-M."""

from dataclasses import replace

from irc_compiler.ir.loop.builder import Routine
from irc_compiler.ir.loop.types import F32
from irc_compiler.passes.codegen.float_unit import Unit

FPU_GUARD = "defined(__arm__) && defined(__ARM_FP)"
FPU = Unit(1, registers=24, most_sums=16, multiply_cycles=2, load_cycles=2, cached=False)

_LONE_MULTIPLY = Routine(
    "lone_multiply",
    {"x": F32, "y": F32},
    lambda b, x, y: x * y,
    {"inline": True, "guard": FPU_GUARD, "instruction": "vmul.f32 %0, %1, %2"},
)
UNFUSED_FPU = replace(FPU, lone_multiply=_LONE_MULTIPLY)
"""On a Cortex-M4 a multiplication and an addition take 2 cycles, and vfma 3."""
