"""Sizes in bytes, as users write them."""

import re
from decimal import Decimal

from irc_compiler.ir.support.errors import IrcError


def parse_size(given: int | str) -> int:
    """A count of bytes, or a form like 40K or 1.5M. K is 1024, as on a chip's data sheet."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KM]?)(?:I?B)?", str(given).strip().upper())
    if not match or (not match[2] and "." in match[1]):
        raise IrcError(f"expected a size such as 65536, 64K or 1.5M, found {given!r}")
    return int(Decimal(match[1]) * {"": 1, "K": 1 << 10, "M": 1 << 20}[match[2]])
