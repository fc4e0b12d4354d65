"""Whole numbers, rounded up. NumPy arrays of them work too."""

from typing import Any, TypeVar

N = TypeVar("N", int, Any)


def ceil_div(count: N, divisor: int) -> N:
    return -(-count // divisor)  # adding to the count first could overflow a small type


def round_up(count: N, multiple: int) -> N:
    return ceil_div(count, multiple) * multiple
