"""`curves-opt`: all of `irc-opt` under another name, with this package's dialect and passes."""

from irc_compiler.embed import opt_main

from . import PLUGIN


def main() -> int:
    return opt_main(name="curves-opt", plugins=[PLUGIN])
