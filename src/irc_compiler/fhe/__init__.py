"""Exports integer graphs to Zama's Concrete. It is a plugin, found by its entry point as any other is."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from irc_compiler.fhe.limits import MOST_TABLE_BITS
from irc_compiler.ir.support.plugins import Exporter, Plugin
from irc_compiler.passes.manager.base import option


@dataclass(frozen=True)
class FheExporter(Exporter):
    """An integer graph as MLIR in Concrete's FHE and FHELinalg dialects."""

    name = "fhe"
    suffix = ".fhe.mlir"
    encrypted: tuple[str, ...] | None = option(
        None, "the inputs to encrypt, by name or index; by default all"
    )
    max_bits: int = option(MOST_TABLE_BITS, "refuse a table look-up on more bits than this")

    def export(self, module: ModuleOp) -> str:
        from irc_compiler.fhe.convert import convert
        from irc_compiler.fhe.printing import print_circuit

        return print_circuit(convert(module, self.encrypted, self.max_bits))


PLUGIN = Plugin(name="fhe", exporters=[FheExporter])
