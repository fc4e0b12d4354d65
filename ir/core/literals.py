"""Numbers and arrays in assembly."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.parser import Parser
from xdsl.printer import Printer

_MOST_LISTED = 64


class ElidingPrinter(Printer):
    elide_above: int | None = None
    """Constants with more elements than this print without their data."""


def float_text(value: float | np.floating[Any]) -> str:
    """The shortest text that reads back exactly, with the point that MLIR insists on."""
    text = str(value)
    return text.replace("e", ".0e") if "e" in text and "." not in text else text


def number_text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    return float_text(value) if isinstance(value, float | np.floating) else str(value)


def parse_number(parser: Parser) -> int | float:
    """A number, `true`, `false`, `inf`, `-inf` or `nan`."""
    sign = -1 if parser.parse_optional_punctuation("-") else 1
    if word := parser.parse_optional_keyword_in(("inf", "nan")):
        return sign * float(word)
    return sign * parser.parse_number(allow_boolean=True)


def print_array(printer: Printer, array: NDArray[Any], may_elide: bool = True) -> None:
    """Print `dense<...>`: one value if all are the same, a list if it is short, else the bytes."""
    limit = printer.elide_above if may_elide and isinstance(printer, ElidingPrinter) else None
    flat = array.reshape(-1)
    raw = flat.view(np.uint8).reshape(flat.size, array.itemsize)
    spellable = array.dtype.kind != "f" or not np.isnan(flat).any()  # text would lose a NaN's bits
    if flat.size and spellable and (raw == raw[0]).all():
        text = number_text(flat[0])
    elif limit is not None and flat.size > limit:
        text = "elided"
    elif flat.size <= _MOST_LISTED and spellable:
        text = _nested(array)
    else:
        text = f'"0x{array.tobytes().hex().upper()}"'
    printer.print_string(f"dense<{text}>")


def _nested(array: NDArray[Any]) -> str:
    return f"[{', '.join(map(_nested, array))}]" if array.ndim else number_text(array[()])


def parse_array_literal(parser: Parser) -> object:
    """The inside of `dense<...>`, for `array_bytes` once the type is known."""

    def item() -> object:
        items = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, item)
        return parse_number(parser) if items is None else items

    parser.parse_keyword("dense")
    with parser.in_angle_brackets():
        if parser.parse_optional_keyword("elided"):
            parser.raise_error("this constant was elided when it was printed, so it has no data")
        text = parser.parse_optional_str_literal()
        return item() if text is None else text


def array_bytes(literal: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    """Raises ValueError if the literal does not fit the type."""
    if isinstance(literal, str):
        return bytes.fromhex(literal.removeprefix("0x"))
    values = np.array(literal, dtype=object)
    if values.shape not in ((), shape, (math.prod(shape),)):
        raise ValueError(f"found values of shape {list(values.shape)} for a type of shape {list(shape)}")
    if dtype.kind != "f":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        for value in values.flat:
            if not isinstance(value, int) or not low <= value <= high:
                raise ValueError(f"{value} is not a value of {dtype}")
    try:
        with np.errstate(over="raise"):
            stored = values.astype(dtype)
    except FloatingPointError:
        raise ValueError(f"a value is too large for {dtype}") from None
    return np.broadcast_to(stored, values.shape or shape).tobytes()
