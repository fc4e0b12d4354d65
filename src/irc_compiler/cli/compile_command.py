"""`irc compile`."""

from argparse import Namespace

from irc_compiler.backends.c.files import check_name
from irc_compiler.cli.model_options import compiled_model


def main(arguments: Namespace) -> None:
    check_name(arguments.name)
    model = compiled_model(arguments)
    paths = model.export(arguments.folder, arguments.name)
    print(f"wrote  {', '.join(map(str, paths))}")
    print(f"arena  {model.arena_bytes:,} bytes")
    if "train_step" in model._program.entry_points:
        saved, trained = model._program.model.saved_bytes, model._program.model.persistent_bytes
        parts = f"{model.arena_bytes - saved - trained:,} activations, {saved:,} saved tensors"
        print(f"       {parts}, {trained:,} trainable values")
    print(f"flash  {model.constant_bytes:,} bytes of constants, plus the code")
    print(f"MACs   {model.macs:,}")
