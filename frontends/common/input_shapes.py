"""Checks the shapes that a user gives for a model's inputs."""

from collections.abc import Mapping, Sequence

from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.ir.core.types import Shape

OpenShape = Sequence[int | str]
"""A string stands for a dimension that the model leaves open."""


def shape_text(shape: OpenShape) -> str:
    """As `--input-shape` spells it."""
    return "x".join(map(str, shape)) or "a scalar"


def check_given_shapes(given: Mapping[str, Shape], declared: Mapping[str, OpenShape | None]) -> None:
    """An input that is declared as None may have any shape."""
    for name, shape in given.items():
        inputs = ", ".join(map(repr, declared)) or "none"
        refuse_unless(name in declared, f"a shape is given for {name!r}, but the model's inputs are {inputs}")
        positive = all(extent >= 1 for extent in shape)
        refuse_unless(positive, f"input {name!r}: dimensions must be at least 1, found {shape_text(shape)}")
        if (wanted := declared[name]) is not None:
            fits = len(shape) == len(wanted) and all(
                isinstance(theirs, str) or theirs == ours for theirs, ours in zip(wanted, shape, strict=True)
            )
            refuse_unless(
                fits, f"input {name!r} is {shape_text(wanted)}, so it cannot be {shape_text(shape)}"
            )
