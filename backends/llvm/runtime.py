"""Native code that every loaded model shares: handing out parts of work, and the loop over a batch.

Whoever is free claims the next part, the caller included. So nobody waits for a worker that has not
started, and the work gets done with any number of workers, none included.
"""

import ctypes
import sys
from functools import cache

from llvmlite import binding

from irc_compiler.backends.llvm.loader import Library

TEAM_SLOT_BYTES = 8
"""Just before a loaded model's arena lies the address of its team, or null to work alone."""

_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_SPINS = 4000
"""Looks before a waiting thread starts to offer its core to others: a few microseconds."""
_LINGER = _SPINS + 100
"""Looks before a worker that is no longer needed goes to sleep."""


class Board(ctypes.Structure):
    """Where a team's work is posted."""

    _fields_ = tuple(
        (name, ctypes.c_int64) for name in ("needed", "unclaimed", "unfinished", "parts", "task", "context")
    )


class Transfer(ctypes.Structure):
    """One array of a batch, and the place of one sample of it in an arena."""

    _fields_ = (("array", ctypes.c_void_p), ("offset", ctypes.c_int64), ("size", ctypes.c_int64))


class Batch(ctypes.Structure):
    _fields_ = (
        ("next", ctypes.c_int64),
        ("samples", ctypes.c_int64),
        ("run", ctypes.c_void_p),
        ("arenas", ctypes.POINTER(ctypes.c_void_p)),
        ("transfers", ctypes.POINTER(Transfer)),
        ("inputs", ctypes.c_int64),
        ("ports", ctypes.c_int64),
    )


def _fields(pointer: str, structure: type[ctypes.Structure]) -> str:
    """Names each field's address, as in `%board.parts`."""
    return "\n  ".join(
        f"%{pointer}.{name} = getelementptr i8, ptr %{pointer}, i64 {getattr(structure, name).offset}"
        for name, *_ in structure._fields_
    )


_TEXT = f"""
declare i32 @{_YIELD}()
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define internal i64 @wait(i64 %looks) nounwind {{
  %long = icmp sgt i64 %looks, {_SPINS}
  br i1 %long, label %yield, label %end
yield:
  call i32 @{_YIELD}()
  br label %end
end:
  %more = add i64 %looks, 1
  ret i64 %more
}}

; Does one part, if any is left. The posting is read after the claim, which keeps it from changing.
define internal i1 @help(ptr %board) nounwind {{
  {_fields("board", Board)}
  br label %look
look:
  %left = load atomic i64, ptr %board.unclaimed monotonic, align 8
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %claim, label %none
claim:
  %fewer = sub i64 %left, 1
  %swap = cmpxchg ptr %board.unclaimed, i64 %left, i64 %fewer acquire monotonic
  %won = extractvalue {{i64, i1}} %swap, 1
  br i1 %won, label %work, label %look
work:
  %parts = load i64, ptr %board.parts
  %task = load ptr, ptr %board.task
  %context = load ptr, ptr %board.context
  %part = sub i64 %parts, %left
  call void %task(ptr %context, i64 %part)
  atomicrmw sub ptr %board.unfinished, i64 1 release
  ret i1 true
none:
  ret i1 false
}}

define void @irc_serve(ptr %board) nounwind {{
entry:
  {_fields("board", Board)}
  br label %look
look:
  %looks = phi i64 [0, %entry], [0, %look], [%more, %idle]
  %helped = call i1 @help(ptr %board)
  br i1 %helped, label %look, label %idle
idle:
  %more = call i64 @wait(i64 %looks)
  %needed = load atomic i64, ptr %board.needed monotonic, align 8
  %wanted = icmp ne i64 %needed, 0
  %recent = icmp slt i64 %looks, {_LINGER}
  %stay = or i1 %wanted, %recent
  br i1 %stay, label %look, label %end
end:
  ret void
}}

define internal void @share(ptr %board, ptr %task, ptr %context, i64 %parts) nounwind {{
entry:
  %alone = icmp eq ptr %board, null
  br i1 %alone, label %each, label %post
each:
  %part = phi i64 [0, %entry], [%next, %each]
  call void %task(ptr %context, i64 %part)
  %next = add i64 %part, 1
  %again = icmp slt i64 %next, %parts
  br i1 %again, label %each, label %end
post:
  {_fields("board", Board)}
  %others = sub i64 %parts, 1
  store i64 %parts, ptr %board.parts
  store ptr %task, ptr %board.task
  store ptr %context, ptr %board.context
  store atomic i64 %others, ptr %board.unfinished monotonic, align 8
  store atomic i64 %others, ptr %board.unclaimed release, align 8
  call void %task(ptr %context, i64 0)
  br label %drain
drain:
  %helped = call i1 @help(ptr %board)
  br i1 %helped, label %drain, label %join
join:
  %looks = phi i64 [0, %drain], [%more, %join]
  %more = call i64 @wait(i64 %looks)
  %unfinished = load atomic i64, ptr %board.unfinished acquire, align 8
  %done = icmp eq i64 %unfinished, 0
  br i1 %done, label %end, label %join
end:
  ret void
}}

define void @irc_split(ptr %task, ptr %arena, i64 %parts) nounwind {{
  %slot = getelementptr i8, ptr %arena, i64 -{TEAM_SLOT_BYTES}
  %board = load ptr, ptr %slot
  call void @share(ptr %board, ptr %task, ptr %arena, i64 %parts)
  ret void
}}

define internal void @move(ptr %all, i64 %first, i64 %stop, ptr %arena, i64 %sample, i1 %in) nounwind {{
entry:
  br label %test
test:
  %port = phi i64 [%first, %entry], [%next, %copy]
  %more = icmp slt i64 %port, %stop
  br i1 %more, label %copy, label %end
copy:
  %one = getelementptr [{ctypes.sizeof(Transfer)} x i8], ptr %all, i64 %port
  {_fields("one", Transfer)}
  %array = load ptr, ptr %one.array
  %offset = load i64, ptr %one.offset
  %size = load i64, ptr %one.size
  %start = mul i64 %sample, %size
  %outside = getelementptr i8, ptr %array, i64 %start
  %inside = getelementptr i8, ptr %arena, i64 %offset
  %to = select i1 %in, ptr %inside, ptr %outside
  %from = select i1 %in, ptr %outside, ptr %inside
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 false)
  %next = add i64 %port, 1
  br label %test
end:
  ret void
}}

define internal void @samples(ptr %batch, i64 %part) nounwind {{
  {_fields("batch", Batch)}
  %samples = load i64, ptr %batch.samples
  %run = load ptr, ptr %batch.run
  %arenas = load ptr, ptr %batch.arenas
  %transfers = load ptr, ptr %batch.transfers
  %inputs = load i64, ptr %batch.inputs
  %ports = load i64, ptr %batch.ports
  %own = getelementptr ptr, ptr %arenas, i64 %part
  %arena = load ptr, ptr %own
  br label %claim
claim:
  %sample = atomicrmw add ptr %batch.next, i64 1 monotonic
  %real = icmp slt i64 %sample, %samples
  br i1 %real, label %work, label %end
work:
  call void @move(ptr %transfers, i64 0, i64 %inputs, ptr %arena, i64 %sample, i1 true)
  call void %run(ptr %arena)
  call void @move(ptr %transfers, i64 %inputs, i64 %ports, ptr %arena, i64 %sample, i1 false)
  br label %claim
end:
  ret void
}}

define void @irc_batch(ptr %board, ptr %batch, i64 %arenas) nounwind {{
  call void @share(ptr %board, ptr @samples, ptr %batch, i64 %arenas)
  ret void
}}
"""


class Runtime:
    def __init__(self) -> None:
        library = binding.JITLibraryBuilder().add_ir(_TEXT)
        self._library = found = Library(library, ["irc_serve", "irc_split", "irc_batch"])
        self.split_address = found["irc_split"]
        self.serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(found["irc_serve"])
        parameters = ctypes.c_void_p, ctypes.POINTER(Batch), ctypes.c_int64
        self.batch = ctypes.CFUNCTYPE(None, *parameters)(found["irc_batch"])


@cache
def runtime() -> Runtime:
    """Whoever keeps an address from it must keep it too."""
    return Runtime()
