"""Deriving a training step from a model."""

from dataclasses import dataclass, replace
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from irc_compiler.ir.errors import IrcError, OpError
from irc_compiler.ir.function import (
    FINGERPRINT,
    TRAIN_STEP,
    graph_functions,
    input_names,
    main_function,
    outputs_of,
)
from irc_compiler.ir.graph.base import Constant, GraphOp
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.channels_first import ChannelsFirst
from irc_compiler.ir.graph.linear import Linear
from irc_compiler.ir.graph.state import states_of
from irc_compiler.ir.types import Spec, spec_of
from irc_compiler.passes.base import option
from irc_compiler.passes.simplify.cse import Cse
from irc_compiler.passes.simplify.dce import Dce
from irc_compiler.passes.training.backward import backward, reaching
from irc_compiler.passes.training.identity import identity_of
from irc_compiler.passes.training.losses import objective
from irc_compiler.passes.training.parameters import Parameter, make_learnable
from irc_compiler.passes.training.rules.linear import input_scale, parameter_scales
from irc_compiler.passes.training.spec import FORMS, choose_layers
from irc_compiler.passes.training.terms import Term
from irc_compiler.passes.training.update import Sgd, fingerprint, take_function


@dataclass(frozen=True)
class TrainingOptions:
    update: str = option("all", f"what learns: {FORMS}; quote several, joined by commas")
    loss: Literal["auto", "cross-entropy", "squared-error"] = option(
        "auto", "on the first output; auto is cross-entropy after a softmax, else squared error"
    )
    rounding: Literal["stochastic", "nearest", "truncate"] = option(
        "stochastic", "how a change to an integer is rounded"
    )
    learning_rate: float = option(0.01, "the rate until another is set, as in torch.optim.SGD on real values")
    gradients: bool = option(False, "return the stored values' gradients after the loss, and update nothing")


@dataclass(frozen=True)
class Autodiff(TrainingOptions, ModulePass):
    """Add `@train_step`, which computes a loss and takes one step of SGD, to a channels-last model.

    func @main(%x) {                     func @train_step(%x, %label) {
      %y = dense %x, %w, %b      =>        %b = state {key = "fc.bias"}
      return %y                            %y = dense %x, %w, %b
    }                                      %g = ... the loss's gradient, from %y and %label
                                           descend %b, (sum %g), %steps, %seed
                                           return %loss
                                         }
                                         func @main(%x), with the same state
    """

    name = "autodiff"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if TRAIN_STEP in graph_functions(op):
            raise IrcError(f"the model already has a {TRAIN_STEP}")
        source, main = identity_of(op), main_function(op)
        layers = choose_layers(self.update, _linear_layers(main))
        parameters = [parameter for layer in layers for parameter in make_learnable(layer)]
        # The first contents count too, since another layout would give saved bytes another meaning.
        learnt = [part for key, state in states_of(main).items() for part in (key, state.data)]
        op.attributes[FINGERPRINT] = StringAttr(fingerprint([source, *learnt]))

        op.body.block.insert_op_before(take_function(self._train_step(main, parameters), TRAIN_STEP), main)
        main.sym_name = StringAttr("main")
        for cleanup in (Dce(), Cse()):  # rules emit what is simplest, and leave sharing and pruning to these
            cleanup.apply(ctx, op)

    def _train_step(self, main: FuncOp, parameters: list[Parameter]) -> ModuleOp:
        b, output = ModelBuilder(), outputs_of(main)[0]
        copies: dict[SSAValue, SSAValue] = {
            argument: b.input(name, spec_of(argument))
            for name, argument in zip(input_names(main), main.args, strict=True)
        }
        label = Term(b, b.input("label", Spec.of(spec_of(output).shape, "float32")))
        forward = {op: b.builder.insert(op.clone(copies)) for op in _graph_ops(main)}
        copied = []
        for parameter in parameters:
            twin = forward[parameter.op]
            assert isinstance(twin, Linear)
            copied.append(replace(parameter, op=twin, state=copies[parameter.state]))

        target = objective(self.loss, Term(b, copies[output]), label)
        sgd = None if self.gradients else Sgd(b, self.learning_rate, self.rounding)
        results: dict[str, SSAValue] = {}
        for parameter, gradient in backward(list(forward.values()), target, copied):
            factor = input_scale(parameter.op)
            if sgd:
                scales = parameter_scales(parameter.op, parameter.index)
                if scales.ndim:  # of a depthwise layer, only the first channels may learn
                    scales = scales[..., : gradient.shape[-1]]
                sgd.update(parameter.state, gradient.value, scales, factor)
            else:
                results[parameter.key] = (gradient * factor).value
        if sgd:
            sgd.finish()
        gradients = [(parameter.key, results[parameter.key]) for parameter in parameters if not sgd]
        return b.finish([("loss", target.loss.value), *gradients])


def _graph_ops(function: FuncOp) -> list[GraphOp]:
    return [op for op in function.body.ops if isinstance(op, GraphOp)]


def _linear_layers(function: FuncOp) -> list[Linear]:
    """Those that could learn from a loss on the first output."""
    if not outputs_of(function):
        raise IrcError("a model with no output cannot be trained")
    ops = reaching(_graph_ops(function), outputs_of(function)[0])
    for op in ops:
        if isinstance(op, ChannelsFirst):
            raise OpError(
                op, "autodiff needs channels last; use the pipeline 'train', or run 'prepare' first"
            )
    return [op for op in ops if isinstance(op, Linear) and isinstance(op.operands[1].owner, Constant)]
