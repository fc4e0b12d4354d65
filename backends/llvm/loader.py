"""Links machine code into this process, against the system's C library.

Code, its constants, the weights and the C library may lie any distance apart. On Linux, LLVM's JITLink
keeps an object in one block and reaches the rest through tables. Windows and macOS have the older
RuntimeDyld, which does neither, so there `compile_object` gives every address 64 bits.
"""

import ctypes
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

from llvmlite import binding

from irc_compiler.backends.llvm.machine import WINDOWS_NAMES, uses_jitlink
from irc_compiler.ir.loop.ops import ARITHMETIC, Math


class Library:
    """Its addresses are good for as long as it is kept."""

    def __init__(self, builder: Any, exports: Iterable[str]) -> None:
        """`builder` is a JITLibraryBuilder."""
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        for name in exports:
            builder.export_symbol(name)
        for name, address in _pinned_functions().items():
            builder.import_symbol(name, address)
        self._engine = binding.create_lljit_compiler(use_jit_link=uses_jitlink(binding.get_process_triple()))
        self._linked = builder.add_current_process().link(self._engine, "library")

    def __getitem__(self, name: str) -> int:
        return int(self._linked[name])


@cache
def _pinned_functions() -> dict[str, int]:
    """On Windows a search of the process takes the first DLL with the name, such as the old msvcrt.dll."""
    if sys.platform != "win32":
        return {}
    math = [kind + suffix for kind, op in ARITHMETIC.items() if issubclass(op, Math) for suffix in ("", "f")]
    names = [WINDOWS_NAMES.get(name, name) for name in (*math, "memcpy", "memmove", "memset")]
    c_library = ctypes.CDLL("ucrtbase")
    functions = {name: c_library[name] for name in names if hasattr(c_library, name)}
    return {name: ctypes.cast(function, ctypes.c_void_p).value or 0 for name, function in functions.items()}
