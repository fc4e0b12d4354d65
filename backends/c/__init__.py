"""Prints loop IR as one C99 source file and its header."""

from irc_compiler.backends.c.files import emit_c, emit_single_file
from irc_compiler.backends.c.header import emit_header

__all__ = ["emit_c", "emit_header", "emit_single_file"]
