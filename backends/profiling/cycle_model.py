"""Cycles of a Cortex-M4 with no wait states, after the timing table in Arm's manual for it."""

import re
from collections.abc import Iterable

TAKEN_BRANCH = 2
_FIXED = (
    (re.compile(r"ldrd|strd|v(fn?m[as]|n?ml[as])"), 3),
    (re.compile(r"[su]div"), 7),
    (re.compile(r"vdiv|vsqrt"), 14),
)


def _words_in_list(operands: str) -> int:
    count = 0
    for item in operands.partition("{")[2].split(","):
        ends = [int(number) for number in re.findall(r"\d+", item)]
        count += (ends[1] - ends[0] + 1 if len(ends) == 2 else 1) * (2 if item.strip().startswith("d") else 1)
    return count


def straight_cycles(instructions: Iterable[tuple[str, str]]) -> int:
    """For (mnemonic, operands) with no branch taken between them."""
    total, after_load = 0, False
    for mnemonic, operands in instructions:
        is_load = mnemonic.startswith(("ldr", "vldr")) and not mnemonic.startswith("ldrd")
        if re.match(r"v?(ldm|stm|push|pop)", mnemonic):
            total += 1 + _words_in_list(operands)
        elif is_load:
            total += 1 if after_load else 2  # neighbouring loads pipeline
        else:
            total += next((cycles for pattern, cycles in _FIXED if pattern.match(mnemonic)), 1)
        after_load = is_load
    return total
