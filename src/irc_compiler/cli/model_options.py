"""From the options that all of `irc`'s commands share to a compiled model."""

from argparse import Namespace

from irc_compiler.api.compiled import CompiledModel
from irc_compiler.api.entry import lower
from irc_compiler.passes.pipelines.standard import Compile


def compiled_model(arguments: Namespace) -> CompiledModel:
    pipeline = Compile(
        target=arguments.target, features=arguments.features, quantized_io=arguments.quantized_io
    )
    return CompiledModel(lower(arguments.model, pipeline), load=False)
