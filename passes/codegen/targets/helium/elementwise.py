"""What the elementwise kernels share: one tail-predicated loop over four 32-bit lanes."""

from abc import abstractmethod

from irc_compiler.ir.core.types import Spec
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import CONST_PTR, INDEX, PTR
from irc_compiler.ir.loop.values import Pointer, Value
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.kernel import Frame, G, Kernel, stored_type
from irc_compiler.passes.codegen.targets.helium.assembler import HeliumAssembler

_CYCLES_PER_ELEMENT = 4


def is_plain_byte(spec: Spec) -> bool:
    """Whether it is quantised per tensor, to int8 or uint8."""
    return spec.quant is not None and spec.q.axis is None and spec.dtype.itemsize == 1


class LaneKernel(Kernel[G]):
    """Operands arrive in q0 and q1, and the result leaves in q0. Constants may be in q3 to q5, r4 to r11."""

    def fits(self) -> bool:
        size = self.op.output.size
        return size > 0 and all(spec.size == size for spec in self.op.inputs)

    def work(self) -> Work:
        return Work(_CYCLES_PER_ELEMENT * self.op.output.size)

    @abstractmethod
    def prepare(self, asm: HeliumAssembler) -> None:
        """Load the constants."""

    @abstractmethod
    def assemble(self, asm: HeliumAssembler) -> None: ...

    @abstractmethod
    def portable(self, *operands: Value) -> Value:
        """The same for one element, in loop IR."""

    def emit(self, frame: Frame) -> None:
        inputs, output = self.op.inputs, self.op.output
        asm = HeliumAssembler(all_vectors=True)
        self.prepare(asm)
        with asm.over_elements("r0", 32):
            for i, spec in enumerate(inputs):
                load = "vldrw.32" if spec.is_float else "vldrb.u32" if spec.dtype.kind == "u" else "vldrb.s32"
                asm(load, f"q{i}", f"[r{2 + i}]", 4 * spec.dtype.itemsize)
            self.assemble(asm)
            asm("vstrw.32" if output.is_float else "vstrb.32", "q0", "[r1]", 4 * output.dtype.itemsize)

        def portable(b: FunctionBuilder, count: Value, result: Pointer, *operands: Pointer) -> None:
            result = Pointer(result.address, stored_type(output))
            sources = [
                Pointer(p.address, stored_type(spec)) for p, spec in zip(operands, inputs, strict=True)
            ]
            for i in b.loop(count):
                result[i] = self.portable(*(source[i] for source in sources)).to(result.element)

        parameters = {"count": INDEX, "output": PTR} | {f"input{i}": CONST_PTR for i in range(len(inputs))}
        routine = asm.routine(f"{self.name}_run", parameters, portable)
        frame.b.call(routine, output.size, frame.output, *map(frame.operand, range(len(inputs))))
