"""Plain C for any machine: the portable kernels, and floats in vectors that C compilers recognise."""

from irc_compiler.passes.codegen.float_unit import Unit
from irc_compiler.passes.codegen.target import Target

PORTABLE_C = Target(
    name="c",
    float_unit=Unit(4, registers=13, most_sums=8, multiply_cycles=0.5, load_cycles=0.5, latency=4),
    has_doubles=True,
    data_alignment=16,
)
