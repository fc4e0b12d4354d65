"""TensorFlow Lite flatbuffers, with the meaning that TensorFlow Lite Micro gives them."""

from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from irc_compiler.frontends.options import ReadOptions
from irc_compiler.frontends.tflite.importer import import_model
from irc_compiler.frontends.tflite.reader import read_model


def read(data: bytes, path: Path | None = None, options: ReadOptions | None = None) -> ModuleOp:
    """Raises IrcError. A flatbuffer refers to no other file, so `path` is not needed."""
    return import_model(read_model(data)).module
