"""What quantisation cost, layer by layer."""

import math
from dataclasses import dataclass
from typing import Self

from xdsl.dialects.builtin import FloatAttr, ModuleOp

from irc_compiler.ir.core.function import main_function
from irc_compiler.ir.graph.base import Constant, GraphOp
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.support.arithmetic import ceil_div

SNR = "irc.snr"


@dataclass(frozen=True)
class LayerLoss:
    layer: str
    op: str
    activation_bits: int | None
    """None where the result is not quantised."""
    weight_bits: int | None
    weight_bytes: int
    snr: float
    """Signal to noise against the float model, in dB. Earlier layers' error counts too."""


@dataclass(frozen=True)
class QuantizationReport:
    layers: tuple[LayerLoss, ...]
    """Worst first."""

    @classmethod
    def _of(cls, module: ModuleOp) -> Self:
        rows = []
        for op in main_function(module).body.ops:
            snr = op.attributes.get(SNR)
            if not isinstance(op, GraphOp) or isinstance(op, Constant) or not (snr or isinstance(op, Linear)):
                continue
            bits, size = None, 0
            if isinstance(op, Linear):
                bits = op.table_bits or (op.weights.q.bits if op.weights.quant else op.packed_bits)
                size = ceil_div(op.weights.size * op.packed_bits, 8)
            result_bits = op.output.q.bits if op.output.quant else None
            decibels = snr.value.data if isinstance(snr, FloatAttr) else math.nan
            rows.append(
                LayerLoss(op.layer, op.name.removeprefix("graph."), result_bits, bits, size, decibels)
            )
        return cls(tuple(sorted(rows, key=lambda row: math.inf if math.isnan(row.snr) else row.snr)))

    @property
    def weight_bytes(self) -> int:
        return sum(row.weight_bytes for row in self.layers)

    def __str__(self) -> str:
        lines = [f"{'SNR dB':>6}  {'bits':>4}  {'weight bits':>11}  {'weight bytes':>12}  {'op':18}  layer"]
        for row in self.layers:
            size = f"{row.weight_bytes:,}" if row.weight_bytes else "-"
            figures = (
                f"{row.snr:6.1f}  {row.activation_bits or '-':>4}  {row.weight_bits or '-':>11}  {size:>12}"
            )
            lines.append(f"{figures}  {row.op:18}  {row.layer!r}")
        return "\n".join([*lines, f"{'':25}  {self.weight_bytes:>12,}  in all"])
