"""The `irc` command. It imports the compiler only once the arguments are known to be good."""

import importlib
from collections.abc import Sequence

from irc_compiler.cli.arguments import parse_arguments
from irc_compiler.cli.output import printing
from irc_compiler.cli.status import UsageError, guarded
from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.plugins import use_plugins
from irc_compiler.ir.targets import find_target


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv)

    def work() -> int:
        with printing(arguments), use_plugins(*arguments.load_plugin):
            try:
                find_target(arguments.target)
            except IrcError as error:
                raise UsageError(str(error)) from None
            importlib.import_module(f"irc_compiler.cli.{arguments.command}_command").main(arguments)
        return 0

    return guarded("irc", work, traceback=arguments.traceback)
