"""One time step of TensorFlow Lite Micro's integer LSTM and SVDF, less their dense layers."""

import math

import numpy as np

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.types import Array, Quant, Shape, Spec
from irc_compiler.ir.graph.base import Clamped, GraphOp
from irc_compiler.ir.graph.int16 import SigmoidTable
from irc_compiler.ir.numerics.fixed_point import wrap32
from irc_compiler.ir.numerics.rescale import Rescale

GATE = Quant.per_tensor(2.0**-12, bits=16)
"""Of the sums that enter a gate."""
_OPENING_SCALE = 2.0**-15
"""Of what leaves a gate."""
LOGISTIC, TANH = SigmoidTable("logistic"), SigmoidTable("tanh")


def _rescale(multiplier: float, to: Spec) -> Rescale:
    low, high = to.range
    return Rescale(np.array([multiplier]), "tflite", to.zero_point, int(low), int(high))


def _is_per_tensor(spec: Spec, *bits: int) -> bool:
    return spec.quant is not None and spec.q.axis is None and spec.q.signed and spec.q.bits in bits


class LstmStep(GraphOp):
    """Operands: the gates' sums over the input, those over the hidden state, and a cell state.

    The sums are [batch, 4 * units], for the input, forget, cell and output gates in turn.
    """

    arity = (3, 3)
    INPUT, FORGET, CELL, OUTPUT = range(4)

    @property
    def cell(self) -> Spec:
        return self.inputs[2]

    def infer_shape(self) -> Shape:
        require(self.cell.rank == 2, "the cell state must have rank 2")
        batch, units = self.cell.shape
        fits = all(spec.shape == (batch, 4 * units) for spec in self.inputs[:2])
        require(fits, f"the gates' sums must have shape [{batch}, {4 * units}]")
        return batch, units

    def check_types(self) -> None:
        require(all(spec.quant == GATE for spec in self.inputs[:2]), "the gates' sums must be Q3.12")
        symmetric = _is_per_tensor(self.cell, 16) and not self.cell.zero_point
        require(symmetric, "the cell state must be int16 with zero point 0")
        require(2.0**-24 <= self.cell.q.scale <= 1, "the cell state's scale must lie within 2**-24 and 1")

    def gates(self, *operands: Array) -> list[Array]:
        return np.split(np.clip(operands[0].astype(np.int64) + operands[1], *GATE.range), 4, axis=1)


class LstmCell(LstmStep, Clamped):
    """The next cell state: logistic(forget) * state + logistic(input) * tanh(cell)."""

    name = "graph.lstm_cell"

    def check_types(self) -> None:
        super().check_types()
        require(self.output.element == self.cell.element, "the result must have the cell state's type")

    def rescales(self) -> tuple[Rescale, Rescale]:
        """For what is kept, and for what is added."""
        added = _OPENING_SCALE**2 / self.cell.q.scale
        return _rescale(_OPENING_SCALE, self.cell), _rescale(added, self.cell)

    def evaluate(self, *operands: Array) -> Array:
        gates, (keep, add) = self.gates(*operands), self.rescales()
        kept = keep(LOGISTIC(3 * gates[self.FORGET]) * operands[2])
        added = add(LOGISTIC(3 * gates[self.INPUT]) * TANH(3 * gates[self.CELL]))
        return np.asarray(np.clip(kept + added, *self.bounds))


class LstmHidden(LstmStep):
    """The next hidden state, from the next cell state: logistic(output) * tanh(state)."""

    name = "graph.lstm_hidden"

    def check_types(self) -> None:
        super().check_types()
        require(_is_per_tensor(self.output, 8, 16), "the result must be int8 or int16, quantised per tensor")

    def cell_to_argument(self) -> tuple[int, int]:
        """(multiplier, right shift). The reference takes the cell's scale for the nearest power of two."""
        left = round(math.log2(self.cell.q.scale / GATE.scale))
        return 3 << max(left, 0), max(-left, 0)

    def rescale(self) -> Rescale:
        return _rescale(_OPENING_SCALE**2 / self.output.q.scale, self.output)

    def evaluate(self, *operands: Array) -> Array:
        multiplier, shift = self.cell_to_argument()
        squashed = TANH((operands[2].astype(np.int64) * multiplier + (1 << shift >> 1)) >> shift)
        return self.rescale()(LOGISTIC(3 * self.gates(*operands)[self.OUTPUT]) * squashed)


class SvdfTime(GraphOp):
    """Each unit's weighted sum over its memory, plus an int32 bias, requantised.

    The memory is [batch, units, length] and the weights are [units, length]. Both have 8 or 16 bits.
    """

    name = "graph.svdf_time"
    arity = (3, 3)

    def infer_shape(self) -> Shape:
        memory, weights, bias = (spec.shape for spec in self.inputs)
        require(len(memory) == 3 and weights == memory[1:], "expected weights of [units, length]")
        require(bias == weights[:1], f"the bias must have shape [{weights[0]}]")
        return memory[:2]

    def check_types(self) -> None:
        memory, weights, bias = self.inputs
        narrow = all(_is_per_tensor(spec, 8, 16) for spec in (memory, weights, self.output))
        require(narrow, "memory, weights and result must be int8 or int16, quantised per tensor")
        require(not weights.zero_point, "the weights' zero point must be 0")
        require(bias.dtype == np.int32, "the bias must be int32")

    def macs(self) -> int:
        return self.input.size

    def rescale(self) -> Rescale:
        return _rescale(self.input.q.scale * self.inputs[1].q.scale / self.output.q.scale, self.output)

    def evaluate(self, *operands: Array) -> Array:
        memory, weights, bias = (operand.astype(np.int64) for operand in operands)
        return self.rescale()(wrap32(((memory - self.input.zero_point) * weights).sum(axis=2) + bias))
