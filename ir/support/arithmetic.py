"""Whole numbers, rounded up."""

from typing import Any, TypeVar

import numpy as np

N = TypeVar("N", int, np.ndarray[Any, Any])


def ceil_div(count: N, divisor: int) -> N:
    quotient: N = -(-count // divisor)  # adding to the count first could overflow a small type
    return quotient


def round_up(count: N, multiple: int) -> N:
    rounded: N = ceil_div(count, multiple) * multiple
    return rounded
