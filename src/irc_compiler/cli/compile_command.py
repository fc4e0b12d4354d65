"""`irc compile`."""

from argparse import Namespace

from irc_compiler.api.compilation import Compilation
from irc_compiler.api.export import ExportOptions, check_export
from irc_compiler.api.sources import lower_foreign_ops
from irc_compiler.backends.c.header import check_name
from irc_compiler.backends.exporters import find_exporter, run_exporter
from irc_compiler.cli.model_options import compiled_model, read_graph
from irc_compiler.cli.output import show
from irc_compiler.cli.status import UsageError
from irc_compiler.ir.files import write_files
from irc_compiler.passes.manager import PipelineError


def _export(arguments: Namespace) -> None:
    for_code = (
        "train",
        "cmake",
        "self_test",
        "weights_section",
        "code_section",
        "stream_input",
        "ram_budget",
    )
    for name in filter(vars(arguments).get, for_code):
        raise UsageError(f"--{name.replace('_', '-')} is for generated code, so it cannot go with --emit")
    try:
        exporter = find_exporter(arguments.emit, built_in=())
    except PipelineError as error:
        raise UsageError(str(error)) from None
    path = arguments.folder / (arguments.name + exporter.suffix)
    with Compilation(arguments.artifacts, origin=str(arguments.model)) as compilation:
        module = read_graph(arguments, compilation)
        lower_foreign_ops(module, arguments.target, compilation)
        write_files({path: run_exporter(exporter, module)})
    show(arguments, f"wrote  {path}", files=[path])


def main(arguments: Namespace) -> None:
    check_name(arguments.name)
    if arguments.emit:
        _export(arguments)
        return
    options = ExportOptions(
        cmake=arguments.cmake,
        self_test=arguments.self_test,
        weights_section=arguments.weights_section,
        code_section=arguments.code_section,
    )
    check_export(arguments.folder, arguments.name, options)
    model = compiled_model(arguments)
    paths = model.export(arguments.folder, arguments.name, **options)
    show(arguments, f"wrote  {', '.join(map(str, paths))}", target=model.target, files=paths)
    show(arguments, f"arena  {model.arena_bytes:,} bytes", arena_bytes=model.arena_bytes)
    if "train_step" in model._program.entry_points:
        saved, trained = model._program.model.saved_bytes, model._program.model.persistent_bytes
        activations = model.arena_bytes - saved - trained
        text = f"       {activations:,} activations, {saved:,} saved tensors, {trained:,} trainable values"
        show(arguments, text, activation_bytes=activations, saved_tensor_bytes=saved, trainable_bytes=trained)
    constants = model.constant_bytes
    show(arguments, f"flash  {constants:,} bytes of constants, plus the code", constant_bytes=constants)
    show(arguments, f"MACs   {model.macs:,}", macs=model.macs)
