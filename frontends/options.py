"""What a user may say about how a file is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from irc_compiler.ir.types import Shape


@dataclass(frozen=True)
class ReadOptions:
    input_shapes: Mapping[str, Shape] = field(default_factory=dict)
    """Fixes symbolic dimensions, by the input's name."""
