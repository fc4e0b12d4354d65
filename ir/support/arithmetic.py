"""Whole numbers, rounded up."""

from typing import Any, TypeVar

import numpy as np

N = TypeVar("N", int, np.ndarray[Any, Any])


def ceil_div(count: N, divisor: int) -> N:
    return -(-count // divisor)  # adding to the count first could overflow a small type


def round_up(count: N, multiple: int) -> N:
    return ceil_div(count, multiple) * multiple
