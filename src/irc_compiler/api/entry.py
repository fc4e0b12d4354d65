"""From a model to a compiled model."""

import os

from xdsl.dialects.builtin import ModuleOp

from irc_compiler import frontends
from irc_compiler.api.compiled import CompiledModel
from irc_compiler.ir.errors import IrcError, OpError
from irc_compiler.ir.loop.structure import Model
from irc_compiler.passes.manager import PassManager
from irc_compiler.passes.pipelines.standard import Compile


def compile(
    model: str | os.PathLike[str],
    *,
    target: str = "host",
    quantized_io: bool = False,
    features: str = "native",
) -> CompiledModel:
    """Compile a model file or IR text file.

    `quantized_io` drops the conversions at the model's float boundary. `features` replaces the host's
    detected CPU features: `none`, or names joined by `+`.
    """
    return CompiledModel(lower(model, Compile(target=target, features=features, quantized_io=quantized_io)))


def lower(model: str | os.PathLike[str], pipeline: Compile) -> ModuleOp:
    if not isinstance(model, str | os.PathLike):
        raise IrcError(f"expected the path of a model, found {type(model).__name__}")
    manager = PassManager([pipeline])
    module = frontends.load(model)
    if isinstance(lowered := module.body.block.last_op, Model):
        if lowered.target != pipeline.target:
            raise IrcError(f"{model}: this is already lowered for {lowered.target}, not {pipeline.target}")
        return module
    try:
        manager.run(module)
    except OpError as error:
        error.args = (f"{model}: {error}",)
        raise
    return module
