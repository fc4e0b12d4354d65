"""Which op each constant of the generated program is charged to."""

import re
from collections import Counter

from xdsl.ir import Operation, OpResult

from irc_compiler.ir.loop.program import Program
from irc_compiler.ir.loop.structure import Address, Call
from irc_compiler.ir.loop.types import type_of

_PURPOSES = {
    "timetable": "timetables of streams",
    "first_state": "first values of the state",
    "state_header": "header of a saved state",
    "crc_table": "checksum of a saved state",
}


class FlashLedger:
    """The program holds equal constants once. The first call to use one pays for it."""

    def __init__(self, program: Program) -> None:
        self._sizes = {data.symbol: len(data.data) for data in program.globals}
        self._unpaid = dict(self._sizes)
        self._used_by: dict[str, set[str]] = {}
        for function in program.functions:  # each comes before its callers
            used = self._used_by[function.symbol] = set()
            for op in function.walk():
                if isinstance(op, Address | Call):
                    used |= self._used_by.get(op.symbol, {op.symbol})

    def charge(self, call: Call) -> tuple[int, int]:
        """The bytes that it pays for, and those that it uses and that are paid for already."""
        used = self._used_by[call.symbol] | _passed_to(call)
        own = sum(self._unpaid.pop(symbol, 0) for symbol in used)
        return own, sum(self._sizes[symbol] for symbol in used) - own

    def rest(self) -> dict[str, int]:
        """What no call has paid for, by purpose."""
        totals = Counter[str]()
        for symbol, size in self._unpaid.items():
            totals[_PURPOSES.get(re.sub(r"_\d+$", "", symbol), "constant outputs")] += size
        return dict(totals)


def _passed_to(op: Operation) -> set[str]:
    """Only pointers are followed: row numbers come from a timetable, which is no constant of the op."""
    if isinstance(op, Address):
        return {op.symbol}
    pointers = (value for value in op.operands if isinstance(value, OpResult) and type_of(value).is_pointer)
    return {symbol for pointer in pointers for symbol in _passed_to(pointer.op)}
