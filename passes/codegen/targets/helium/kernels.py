"""Helium's kernels."""

from typing import Any

from irc_compiler.passes.codegen.candidates import kernel_table
from irc_compiler.passes.codegen.drivers.im2col.driver import Im2col, Im2colConvolution, Im2colDense
from irc_compiler.passes.codegen.targets import built_in
from irc_compiler.passes.codegen.targets.helium.add import HeliumAdd
from irc_compiler.passes.codegen.targets.helium.convert import HeliumDequantize, HeliumQuantize, HeliumTable
from irc_compiler.passes.codegen.targets.helium.convolution import HeliumBytes
from irc_compiler.passes.codegen.targets.helium.depthwise import HeliumDepthwise
from irc_compiler.passes.codegen.targets.helium.int16_products import HeliumInt16Tile
from irc_compiler.passes.codegen.targets.helium.pool import HeliumPool


def _with_int16_tile(name: str) -> type[Im2col[Any]]:
    """The micro-kernel of a core with no Helium stays, for packed weights."""
    kind = kernel_table(built_in("cortex-m7"))[name]
    assert issubclass(kind, Im2col)
    return kind.using(HeliumInt16Tile)


KERNELS = (
    _with_int16_tile("int16_convolution"),
    _with_int16_tile("int16_dense"),
    HeliumAdd,
    HeliumQuantize,
    HeliumDequantize,
    HeliumTable,
    Im2colConvolution.using(HeliumBytes, name="helium_conv"),
    Im2colDense.using(HeliumBytes, name="helium_dense"),
    HeliumDepthwise,
    HeliumPool,
)
