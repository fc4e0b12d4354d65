"""Standard output and error, made to behave alike on every system."""

import errno
import io
import sys


def standardize_streams() -> None:
    """A file or a pipe gets UTF-8 and plain line feeds. A terminal keeps its encoding, with escapes."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.closed:
            if stream.isatty():
                stream.reconfigure(errors="backslashreplace")
            else:
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def is_closed_pipe(error: OSError) -> bool:
    """Windows reports a write to a pipe with no reader as an invalid argument."""
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
    return on_windows or isinstance(error, BrokenPipeError)
