"""`irc run`."""

from argparse import Namespace

import numpy as np

from irc_compiler.cli.arrays import read_inputs, run_on_random_inputs, write_arrays
from irc_compiler.cli.model_options import compiled_model, files_read
from irc_compiler.cli.output import show
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.support.outputs import refuse_inputs


def _check_destinations(arguments: Namespace) -> None:
    for path in filter(None, (arguments.output, arguments.dump)):
        refuse_inputs(path, [*files_read(arguments), arguments.input])
    if arguments.output and arguments.dump and arguments.output.resolve() == arguments.dump.resolve():
        raise IrcError(f"--output would overwrite {arguments.dump}, which --dump writes")


def main(arguments: Namespace) -> None:
    _check_destinations(arguments)
    model = compiled_model(arguments)
    if arguments.input:
        inputs = read_inputs(arguments.input, model.inputs)
        result = model._run([inputs])
    else:
        (inputs,), result = run_on_random_inputs(model, 1)
    (outputs,), figures = result.outputs, result.figures
    if arguments.dump:
        probed = compiled_model(arguments, every_layer=True)
        layers = list(zip(probed.outputs, probed._run([inputs]).outputs[0], strict=True))
        write_arrays(arguments.dump, {info.name: array for info, array in layers})
    if arguments.output:
        write_arrays(arguments.output, {info.name: y for info, y in zip(model.outputs, outputs, strict=True)})
    remark = "" if arguments.input else "no --input was given, so the inputs are seeded random values"
    show(arguments, remark, target=model.target, random_inputs=not arguments.input)
    named = list(zip(model.outputs, outputs, strict=True))
    show(
        arguments,
        "\n".join(
            f"{info.name!r}: {info}\n{np.array2string(array, threshold=64, max_line_width=100)}"
            for info, array in named
        ),
        outputs=[{**vars(info), "dtype": info.dtype.name, "values": array} for info, array in named],
        arena_bytes=model.arena_bytes,
        macs=model.macs,
    )
    if figures:
        show(
            arguments,
            f"instructions  {figures.instructions:,} (emulated)\n"
            f"arena         {model.arena_bytes:,} bytes\n"
            f"stack         {figures.stack_bytes:,} bytes\n"
            f"flash         {figures.flash_bytes:,} bytes",
            emulated_instructions=figures.instructions,
            emulated_stack_bytes=figures.stack_bytes,
            flash_bytes=figures.flash_bytes,
            static_ram_bytes=figures.static_ram_bytes,
        )
