"""TensorFlow Lite flatbuffers. Integers mean what they do in TensorFlow Lite Micro, floats as in LiteRT."""

from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from irc_compiler.frontends.options import ReadOptions
from irc_compiler.frontends.tflite.importer import CONVERTERS, import_model
from irc_compiler.frontends.tflite.reader import read_model

__all__ = ["read", "supported_operators"]


def read(data: bytes, path: Path | None = None, options: ReadOptions | None = None) -> ModuleOp:
    """Raises IrcError. A flatbuffer refers to no other file, so `path` is not needed."""
    return import_model(read_model(data), options).module


def supported_operators() -> list[str]:
    """Sorted, by their names in the schema."""
    return sorted(CONVERTERS)
