"""Dense layers: the product reads each row of inputs in place."""

from functools import cached_property

from irc_compiler.ir.graph.linear import Dense
from irc_compiler.passes.codegen.cost import Work
from irc_compiler.passes.codegen.epilogue.scaling import Scaling
from irc_compiler.passes.codegen.kernel import Frame, Kernel
from irc_compiler.passes.codegen.layer.numbers import LayerNumbers
from irc_compiler.passes.codegen.targets.helium.product import Product, int8_channels


class HeliumDense(Kernel[Dense]):
    name = "helium_dense"
    implements = Dense

    @cached_property
    def channels(self) -> LayerNumbers | None:
        return int8_channels(self.op)

    @property
    def rows(self) -> int:
        return self.op.output.size // self.op.channels

    @cached_property
    def product(self) -> Product:
        assert self.channels
        depth = self.channels.filters.shape[1]
        return Product(depth, depth, self.op.channels, self.rows == 1, Scaling.of(self.channels))

    def fits(self) -> bool:
        return self.channels is not None

    def work(self) -> Work:
        return Work(self.product.instructions(self.rows))

    def emit(self, frame: Frame) -> None:
        assert self.channels
        packed = frame.constant("weights", self.product.pack(self.channels))
        self.product(frame.b, frame.input, packed, frame.output, self.rows)
