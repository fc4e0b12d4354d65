"""What a user may say about how a file is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from irc_compiler.ir.core.types import Shape


@dataclass(frozen=True)
class ReadOptions:
    input_shapes: Mapping[str, Shape] = field(default_factory=dict)
    """Fixes symbolic dimensions, by the input's name."""
    params: Path | None = None
    """A training graph's parameters. The fields below are for such a graph too."""
    scales: Path | None = None
    train: bool = False
    """Also has a PyTorch model keep what only gradients need."""
    update_rounding: str = "stochastic"
    learning_rate: float | None = None
    signature: str | None = field(default=None, kw_only=True)
    """Which of a TFLite file's entry points is read."""

    @classmethod
    def of(cls, input_shapes: Mapping[str, Sequence[int]] | None, signature: str | None = None) -> Self:
        shapes = {name: tuple(shape) for name, shape in (input_shapes or {}).items()}
        return cls(shapes, signature=signature)
