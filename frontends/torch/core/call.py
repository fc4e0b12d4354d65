"""What a converter sees of the op that it converts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.composite import shape_of
from irc_compiler.frontends.torch.core.tensors import Tensors, is_known, numpy_type
from irc_compiler.ir.core.types import Shape
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.indexing import Broadcast

Operand = Tensor | float


@dataclass(frozen=True)
class Call:
    op: Any
    results: list[Tensor]
    """Fakes, with the shapes and types that torch gives them."""
    tensors: Tensors

    @property
    def name(self) -> str:
        return str(self.op.overloadpacket.__name__)

    @property
    def b(self) -> GraphBuilder:
        return self.tensors.builder

    @property
    def shape(self) -> Shape:
        return tuple(self.results[0].shape)

    @property
    def dtype(self) -> torch.dtype:
        return self.results[0].dtype

    def value(self, x: Operand, dtype: torch.dtype | None = None) -> SSAValue:
        """x, converted to `dtype`, or else to the first result's type."""
        if isinstance(x, Tensor):
            return self.tensors.value(x, dtype or self.dtype)
        with np.errstate(over="ignore"):
            return self.b.constant(np.asarray(x).astype(numpy_type(dtype or self.dtype)))

    def operand(self, x: Operand, dtype: torch.dtype | None = None) -> SSAValue:
        """Like `value`, for an op that broadcasts: a constant that was expanded is stored once."""
        if isinstance(x, Tensor) and is_known(x):
            x = x[tuple(slice(None if stride else 1) for stride in x.stride())]
        return self.value(x, dtype)

    def broadcast(self, value: SSAValue) -> SSAValue:
        return value if shape_of(value) == self.shape else self.b.add(Broadcast, value, shape=self.shape)
