"""The entry point of `irc-opt`: every outcome becomes a message and an exit status."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from irc_compiler.cli.opt_arguments import OptParser
from irc_compiler.ir.errors import IrcError

if TYPE_CHECKING:
    from irc_compiler.passes.manager import Registry

BAD_INPUT = 1
BAD_USAGE = 2
# What a shell reports for a process that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
CLOSED_PIPE = 141


def main(argv: Sequence[str] | None = None, registry: Registry | None = None) -> int:
    if sys.stdout is None:
        return _fail("standard output is closed", BAD_USAGE)
    parser = OptParser()
    try:
        try:
            return _run(parser, sys.argv[1:] if argv is None else argv, registry)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return CLOSED_PIPE
    except OSError as error:
        _discard_output()
        return _fail(f"cannot write the output: {error.strerror}", BAD_INPUT)


def _run(parser: OptParser, argv: Sequence[str], registry: Registry | None) -> int:
    arguments = parser.parse(argv)

    from irc_compiler.cli import opt_driver
    from irc_compiler.passes.manager import PipelineError

    try:
        return 0 if opt_driver.run(arguments, parser.flags, registry) else BAD_INPUT
    except (PipelineError, opt_driver.UsageError) as error:
        return _fail(str(error), BAD_USAGE)
    except IrcError as error:
        return _fail(str(error), BAD_INPUT)
    except BrokenPipeError:
        raise
    except Exception as error:
        if arguments.traceback:
            raise
        return _fail(_describe_bug(error), BAD_INPUT)


def _describe_bug(error: Exception) -> str:
    # The manager's note names the pass. xdsl's notes hold the whole module, weights included.
    where = "".join(f" {note}" for note in getattr(error, "__notes__", ()) if note.startswith("in pass "))
    return f"internal error{where}: {type(error).__name__}: {error}\n(--traceback shows where it arose)"


def _fail(message: str, status: int) -> int:
    print(f"irc-opt: error: {message}", file=sys.stderr)
    return status


def _discard_output() -> None:
    """Python flushes standard output again as it exits, and would complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    sys.exit(main())
