"""Prints a self-test: inputs from a seeded generator, and what each run must give."""

import textwrap
import zlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from irc_compiler.backends.c.expressions import number
from irc_compiler.backends.c.header import banner, element_type, integer_literal, same_build
from irc_compiler.backends.c.templates import fill_template
from irc_compiler.ir.core.types import Array, DType, Spec
from irc_compiler.ir.loop.program import Program
from irc_compiler.ir.loop.types import F32, Type
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.targets import target_of

_MOST_LISTED, _GROUPS = 64, 16
"""An output with more elements than the first is stored as this many digests, which bounds the flash."""


def _scramble(x: Array) -> Array:
    """As in self_test.c.j2."""
    x = x.astype(np.uint32)
    for _ in range(2):
        x = (x ^ x >> 16) * np.uint32(0x9E3779B1)
    return np.asarray(x ^ x >> 16)


@dataclass(frozen=True)
class Pattern:
    """Fills an input with `count` whole numbers from `low` on, which for floats are multiplied by `unit`.

    Three elements in four keep one value for a stretch of `hold`, since pooling averages plain noise away.
    """

    seed: int
    hold: int
    low: int
    count: int
    unit: float = 1.0

    def elements(self, size: int, dtype: DType) -> Array:
        at = np.arange(size, dtype=np.uint32)
        draws = _scramble(np.where(_scramble(at) & 3, at // self.hold, ~at) + np.uint32(self.seed))
        whole = (draws % self.count).astype(np.uint64) + np.uint64(self.low % 2**64)
        if dtype.kind == "f":
            return (whole.view(np.int64).astype(np.float32) * np.float32(self.unit)).astype(dtype)
        return whole.astype(dtype)

    def strip(self, picture: Spec) -> Array:
        """For a streamed input, whose rows must be in flash: row r starts at element r of this."""
        rows = picture.shape[1]
        return self.elements(picture.size // rows + rows - 1, picture.dtype)

    def tensor(self, spec: Spec, streamed: bool) -> Array:
        if streamed:
            rows = np.lib.stride_tricks.sliding_window_view(self.strip(spec), spec.size // spec.shape[1])
            return rows.copy().reshape(spec.shape)
        return self.elements(spec.size, spec.dtype).reshape(spec.shape)


@dataclass(frozen=True)
class Expected:
    kind: Literal["output", "loss", "state"]
    index: int
    """An output's index, or a state's offset in the arena."""
    values: Array
    tolerance: float = 0.0

    @property
    def type(self) -> str:
        return element_type(self.values.dtype)

    @property
    def group(self) -> int:
        """How many elements each stored entry stands for."""
        size = self.values.size
        if self.kind == "state":  # there may be dozens of them
            return size if self.is_exact else ceil_div(size, _GROUPS)
        return 1 if size <= _MOST_LISTED else ceil_div(size, _GROUPS)

    @property
    def is_exact(self) -> bool:
        return not self.tolerance and self.values.dtype.kind != "f"

    @property
    def method(self) -> str:
        if not self.is_exact:
            return "near"
        return "equal" if self.group == 1 else "crc"

    @property
    def entries(self) -> Array:
        flat = self.values.ravel()
        if self.method == "equal":
            return flat
        starts = range(0, flat.size, self.group)
        if self.method == "crc":
            return np.array([zlib.crc32(flat[at : at + self.group].tobytes()) for at in starts], np.uint32)
        # Without the signs, a group of probabilities would always have the same sum.
        negated = _scramble(np.arange(flat.size)) & (self.group > 1)
        with np.errstate(all="ignore"):
            terms = np.where(negated, -1.0, 1.0) * flat.astype(np.float32)
            return np.add.reduceat(terms, starts).astype(np.float32)


@dataclass(frozen=True)
class Step:
    inputs: list[Pattern]
    trains: bool = False

    def tensors(self, program: Program) -> list[Array]:
        return [
            pattern.tensor(port.spec, program.streams_input and index == 0)
            for index, (pattern, port) in enumerate(zip(self.inputs, program.inputs, strict=True))
        ]


@dataclass(frozen=True)
class KnownAnswers:
    source: str
    """What computed them."""
    runs: list[tuple[Step, list[Expected]]]


def _constants_crc(program: Program) -> int:
    crc = 0
    for data in program.globals:
        array = data.array
        if array.dtype.kind == "f" and target_of(program).backend == "c":  # C spells every NaN alike
            array = np.where(np.isnan(array), array.dtype.type("nan"), array)
        crc = zlib.crc32(array.tobytes(), crc)
    return crc


def _array_definition(symbol: str, array: Array) -> str:
    array = array.view(np.uint8) if array.dtype.kind == "b" else array
    items = ", ".join(number(value, Type.of(array.dtype)).text for value in array)
    lines = textwrap.fill(items, 110, initial_indent=" " * 4, subsequent_indent=" " * 4)
    return f"static const {element_type(array.dtype)} {symbol}[] = {{\n{lines}}};"


def emit_self_test(program: Program, name: str, answers: KnownAnswers) -> dict[str, str]:
    """By file name."""
    expectations = [expected for _, group in answers.runs for expected in group]
    values = {
        "banner": banner(program),
        "same_build": same_build(program, name),
        "program": program,
        "answers": answers,
        "constants_crc": _constants_crc(program),
        "filled_types": sorted({element_type(program.inputs[i].spec.dtype) for i in program.input_offsets}),
        "comparisons": sorted({(expected.method, expected.type) for expected in expectations}),
        "element_type": element_type,
        "integer_literal": integer_literal,
        "array_definition": _array_definition,
        "float_literal": lambda value: number(np.float32(value), F32).text,
    }
    return {f"{name}_self_test.{end}": fill_template(f"self_test.{end}.j2", name, **values) for end in "hc"}
