"""The update of what learns, and the module that holds a training step."""

import hashlib
import zlib
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.function import FINGERPRINT, TRAIN_STEP, main_function, new_module
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.elementwise import Add, Mul
from irc_compiler.ir.graph.gradients import Descend
from irc_compiler.ir.graph.state import LEARNING_RATE, Assign, State
from irc_compiler.ir.types import Array

Rounding = Literal["stochastic", "nearest", "truncate"]
STEP_COUNT = "step_count"
"""The key of the ui32 that counts steps. It is saved, so a restored run rounds as the first would have."""
_LARGEST = float(np.finfo(np.float32).max)


class Sgd:
    """Emits the updates of one training step: call `update` for each state, and then `finish`.

    A real value is scale * stored, so real - rate * its gradient is stored - rate / scale**2 * the stored
    value's gradient. This is the quantisation-aware scaling of Lin et al., "On-Device Training Under
    256KB Memory" (2022). There is no float copy, so a change below one step survives only by rounding.
    """

    def __init__(self, b: GraphBuilder, learning_rate: float, rounding: Rounding = "stochastic") -> None:
        if not 0 <= learning_rate <= _LARGEST:
            raise IrcError(f"the learning rate must be finite and not negative, found {learning_rate}")
        self.b, self.rounding = b, rounding
        unnamed = GraphBuilder(b.builder)
        self.rate = unnamed.state(LEARNING_RATE, np.float32(learning_rate), saved=False)
        self.count = unnamed.state(STEP_COUNT, np.uint32(0))

    def update(
        self, state: SSAValue, gradient: SSAValue, scale: ArrayLike = 1, factor: float = 1
    ) -> SSAValue:
        """`scale` broadcasts to the state, as [O, 1, 1, 1] does to OHWI. `factor` multiplies the rate."""
        owner, b = state.owner, self.b
        assert isinstance(owner, State)
        ratios = np.minimum(factor / np.square(np.asarray(scale, np.float64)), _LARGEST).astype(np.float32)
        steps, seed = self.rate, self.count
        if (ratios != 1).any():
            uniform = (ratios == ratios.flat[0]).all()
            steps = b.add(Mul, b.constant(ratios.flat[0] if uniform else ratios), steps)
        if self.rounding == "stochastic" and not owner.output.is_float:
            # Or elements with one index would round alike in all tensors.
            seed = b.add(Add, seed, b.constant(np.uint32(zlib.crc32(owner.key.encode()))))
        return b.add(Descend, state, gradient, steps, seed, rounding=self.rounding)

    def finish(self) -> None:
        b = GraphBuilder(self.b.builder)
        b.add(Assign, self.count, b.add(Add, self.count, b.constant(np.uint32(1))))


def fingerprint(parts: Iterable[str | bytes | Array]) -> str:
    """A hash of the source model's structure and weights, and of what learns."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part if isinstance(part, bytes) else part.tobytes()
        digest.update(len(data).to_bytes(8, "little") + data)
    return digest.hexdigest()[:32]


def take_function(model: ModuleOp, name: str) -> FuncOp:
    """Remove a finished model's function from its module, and rename it."""
    function = main_function(model)
    model.body.block.detach_op(function)
    function.sym_name = StringAttr(name)
    return function


def training_module(train_step: ModuleOp, inference: ModuleOp, identity: str) -> ModuleOp:
    """Move the functions of two finished models into one module, whose `fingerprint` is `identity`."""
    module = new_module([take_function(train_step, TRAIN_STEP), take_function(inference, "main")])
    module.attributes[FINGERPRINT] = StringAttr(identity)
    return module
