"""The update of what learns, and the module that holds a training step."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from irc_compiler.ir.core.function import FINGERPRINT, TRAIN_STEP, main_function, new_module
from irc_compiler.ir.core.types import Array, spec_of
from irc_compiler.ir.graph.base import viewed
from irc_compiler.ir.graph.builder import GraphBuilder
from irc_compiler.ir.graph.checks import Check
from irc_compiler.ir.graph.elementwise import Add, Mul
from irc_compiler.ir.graph.functions import Abs
from irc_compiler.ir.graph.gradients import Descend, Descending, WeightGradient
from irc_compiler.ir.graph.reduce import ReduceMax, ReduceMin
from irc_compiler.ir.graph.state import LEARNING_RATE, Assign, State
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.passes.training.rules.terms import Term

Rounding = Literal["stochastic", "nearest", "truncate"]
STEP_COUNT = "step_count"
"""The key of the ui32 that counts steps. It is saved, so a restored run rounds as the first would have."""
NOTHING_LEARNS = "nothing can learn: the chosen layers have no such bias, or are frozen or detached"
_LARGEST = float(np.finfo(np.float32).max)
_LARGEST_CHANGE = 2.0**102
"""Below half of the largest float's last place, so that it cannot make any finite value overflow."""


@dataclass(frozen=True)
class _Update:
    state: SSAValue
    gradient: SSAValue
    ratios: Array
    """Of the step to the rate."""
    layer: str


class Sgd:
    """Emits the updates of one training step: call `update` for each state, and then `finish`.

    A real value is scale * stored, so real - rate * its gradient is stored - rate / scale**2 * the stored
    value's gradient. This is the quantisation-aware scaling of Lin et al., "On-Device Training Under
    256KB Memory" (2022). There is no float copy, so a change below one step survives only by rounding.

    A step that is not finite changes nothing: its updates get NaN for a rate, which `descend` ignores.
    """

    def __init__(
        self,
        b: GraphBuilder,
        loss: SSAValue,
        learning_rate: float,
        rounding: Rounding = "stochastic",
        *,
        checks_gradients: bool,
    ) -> None:
        """With `checks_gradients`, no update comes before the last gradient, which takes more memory."""
        if not 0 <= learning_rate <= _LARGEST:
            raise IrcError(f"the learning rate must be finite and not negative, found {learning_rate}")
        self.b, self.rounding, self.checks_gradients = b, rounding, checks_gradients
        unnamed = GraphBuilder(b.builder)
        self.rate = Term(unnamed, unnamed.state(LEARNING_RATE, np.float32(learning_rate), saved=False))
        self.count = Term(unnamed, unnamed.state(STEP_COUNT, np.uint32(0)))
        self.is_finite = (self.rate.of(loss).apply(Abs) <= _LARGEST) & (self.rate.apply(Abs) <= _LARGEST)
        for check in [op for op in b.builder.insertion_point.block.ops if isinstance(op, Check)]:
            self.is_finite &= self.rate.of(check.result)  # nor does a sample with a bad index teach anything
        self._waiting: list[_Update] = []
        self._checked_rate = None if checks_gradients else self.rate.where(self.is_finite, np.nan)

    def update(self, state: SSAValue, gradient: SSAValue, scale: ArrayLike = 1, factor: float = 1) -> None:
        """`scale` broadcasts to the state, as [O, 1, 1, 1] does to OHWI. `factor` multiplies the rate."""
        ratios = np.minimum(factor / np.square(np.asarray(scale, np.float64)), _LARGEST).astype(np.float32)
        update = _Update(state, gradient, ratios, self.b.layer)
        if self._checked_rate is not None:
            self._descend(update, self._checked_rate)
            return
        self._waiting.append(update)
        peak = _peak(Term(self.b, gradient))
        if spec_of(state).is_float:
            self.is_finite &= peak * self.rate.apply(Abs) * ratios.max() < _LARGEST_CHANGE
        else:  # integers saturate
            self.is_finite &= peak <= _LARGEST

    def finish(self, assignments: Iterable[Sequence[SSAValue]] = ()) -> None:
        """`assignments` are other states, each with its next value."""
        if self._waiting:
            rate = self.rate.where(self.is_finite, np.nan)
            for update in self._waiting:
                self._descend(update, rate)
        self.is_finite.apply(Check, True, True, fault="skipped_step")
        for state, value in (*assignments, (self.count.value, (self.count + 1).value)):
            self.count.of(state).apply(Assign, self.count.of(value).where(self.is_finite, state))

    def _descend(self, update: _Update, rate: Term) -> None:
        owner, ratios = update.state.owner, update.ratios
        assert isinstance(owner, State)
        b, steps, seed = GraphBuilder(self.b.builder, update.layer), rate.value, self.count.value
        if (ratios != 1).any():
            uniform = (ratios == ratios.flat[0]).all()
            steps = b.add(Mul, b.constant(ratios.flat[0] if uniform else ratios), steps)
        if self.rounding == "stochastic" and not owner.output.is_float:
            # Or elements with one index would round alike in all tensors.
            seed = b.add(Add, seed, b.constant(np.uint32(zlib.crc32(owner.key.encode()))))
        b.add(Descend, update.state, update.gradient, steps, seed, rounding=self.rounding)


def _peak(gradient: Term) -> Term:
    """No less than the largest magnitude, and NaN if any element is.

    A dense layer's weight gradient is far larger than its two factors. It is bounded from those, so that it
    is still never stored.
    """
    sums = viewed(gradient.value).owner
    if isinstance(sums, WeightGradient) and sum(spec.bytes for spec in sums.inputs) < sums.output.bytes:
        g, x = map(gradient.of, sums.operands)
        terms = g.spec.size // g.shape[-1]
        if x.spec.is_float:
            return _peak(g) * _peak(x.stored()) * terms
        low, high = x.spec.range
        return _peak(g) * (terms * (high - low))
    if not gradient.shape:
        return gradient.apply(Abs)
    axes = tuple(range(gradient.spec.rank))
    return gradient.apply(ReduceMax, axes=axes).apply(Abs) + gradient.apply(ReduceMin, axes=axes).apply(Abs)


def learns_nothing(module: ModuleOp) -> bool:
    return not any(isinstance(op, Descending) for op in module.walk())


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
