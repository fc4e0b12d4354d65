"""The steps in `ir.graph.recurrent`."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar

from irc_compiler.ir.graph.recurrent import GATE, LOGISTIC, TANH, LstmCell, LstmHidden, LstmStep, SvdfTime
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I32
from irc_compiler.ir.loop.values import Pointer, Value, Variable
from irc_compiler.passes.codegen.epilogue.requantize import clamp, requantized
from irc_compiler.passes.codegen.kernel import Frame, Kernel, stored_type
from irc_compiler.passes.codegen.plain.int16 import sigmoid

S = TypeVar("S", bound=LstmStep)


class LstmKernel(Kernel[S]):
    @abstractmethod
    def compute(self, frame: Frame, gate: Callable[[int], Value], cell: Value) -> Value:
        """One unit's result. `gate` gives a gate's sum as an argument for the sigmoid table."""

    def emit(self, frame: Frame) -> None:
        batch, units = self.op.output.shape
        for row in frame.b.loop(batch, name="row"):
            for unit in frame.b.loop(units, name="unit"):
                first, place = row * (4 * units) + unit, row * units + unit

                def gate(number: int, first: Value | int = first) -> Value:
                    x, y = (frame.operand(i)[first + number * units].to(I32) for i in (0, 1))
                    return clamp(x + y, *GATE.range) * 3

                result = self.compute(frame, gate, frame.operand(2)[place].to(I32))
                frame.output[place] = result.to(stored_type(self.op.output))


class LstmCellKernel(LstmKernel[LstmCell]):
    name = "lstm_cell"
    implements = LstmCell

    def compute(self, frame: Frame, gate: Callable[[int], Value], cell: Value) -> Value:
        op = self.op
        keep, add = op.rescales()
        kept = requantized(frame, keep, sigmoid(frame, LOGISTIC, gate(op.FORGET)) * cell)
        added = sigmoid(frame, LOGISTIC, gate(op.INPUT)) * sigmoid(frame, TANH, gate(op.CELL))
        return clamp(kept + requantized(frame, add, added), *op.bounds)


class LstmHiddenKernel(LstmKernel[LstmHidden]):
    name = "lstm_hidden"
    implements = LstmHidden

    def compute(self, frame: Frame, gate: Callable[[int], Value], cell: Value) -> Value:
        multiplier, shift = self.op.cell_to_argument()
        squashed = sigmoid(frame, TANH, (cell * multiplier + (1 << shift >> 1)) >> shift)
        gated = sigmoid(frame, LOGISTIC, gate(self.op.OUTPUT)) * squashed
        return requantized(frame, self.op.rescale(), gated)


class SvdfTimeKernel(Kernel[SvdfTime]):
    name = "svdf_time"
    implements = SvdfTime

    def emit(self, frame: Frame) -> None:
        op, b = self.op, frame.b
        batch, units, length = op.input.shape
        for row in b.loop(batch, name="row"):
            for unit in b.loop(units, name="unit"):
                memory = frame.input + (row * units + unit) * length
                weights = frame.operand(1) + unit * length
                total = b.var(frame.operand(2)[unit])
                for i in b.loop(self.add_bulk(b, total, memory, weights), length):
                    total.add((memory[i].to(I32) - op.input.zero_point) * weights[i].to(I32))
                result = requantized(frame, op.rescale(), total.get())
                frame.output[row * units + unit] = result.to(stored_type(op.output))

    def add_bulk(self, b: FunctionBuilder, total: Variable, memory: Pointer, weights: Pointer) -> int:
        """Add some of a unit's first products in a faster way, and say how many."""
        return 0
