"""Loads a program into this process."""

import ctypes
import threading
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import binding

from irc_compiler.backends.llvm.machine import compile_object
from irc_compiler.backends.llvm.module import DATA_ALIGNMENT, OVERREAD_BYTES
from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.loop.program import Program
from irc_compiler.ir.loop.structure import ENTRY_POINTS, Port
from irc_compiler.ir.targets import detected_features
from irc_compiler.ir.types import Array

_ENTRY_POINT = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def _aligned_bytes(size: int) -> Array:
    room = np.zeros(size + OVERREAD_BYTES + DATA_ALIGNMENT, np.uint8)
    start = -room.ctypes.data % DATA_ALIGNMENT
    return room[start : start + size]


class Arena:
    """One arena, with the model's inputs and outputs as arrays inside it."""

    def __init__(self, program: Program) -> None:
        self.bytes = _aligned_bytes(max(program.model.arena_bytes, 1))
        self.address = ctypes.c_void_p(self.bytes.ctypes.data)
        self.inputs = [self._view(port) for port in program.inputs]
        self.outputs = [self._view(port) for port in program.outputs]

    def _view(self, port: Port) -> Array:
        spec = port.spec
        return self.bytes[port.offset : port.offset + spec.bytes].view(spec.dtype).reshape(spec.shape)


class JitProgram:
    """Each thread gets an arena of its own, and the GIL is released while the model runs."""

    def __init__(self, program: Program) -> None:
        wanted = set(filter(None, program.model.features.split("+")))
        if program.model.target == "host" and (missing := wanted - detected_features()):
            raise IrcError(
                f"this code needs CPU features that this machine lacks: {', '.join(sorted(missing))}"
            )
        self.program = program
        library = binding.JITLibraryBuilder().add_object_img(compile_object(program, embed_data=False))
        library.add_current_process()
        self._data = []
        for data in program.globals:
            self._data.append(copy := _aligned_bytes(len(data.data)))
            copy[:] = np.frombuffer(data.data, np.uint8)
            library.import_symbol(data.symbol, copy.ctypes.data)
        for name in ENTRY_POINTS:
            library.export_symbol(f"model_{name}")
        self._engine = binding.create_lljit_compiler()
        self._library = library.link(self._engine, "model")
        self.init: Callable[[ctypes.c_void_p], None] = _ENTRY_POINT(self._library["model_init"])
        self.run: Callable[[ctypes.c_void_p], None] = _ENTRY_POINT(self._library["model_run"])
        self._local = threading.local()

    @property
    def arena(self) -> Arena:
        """The calling thread's."""
        try:
            arena: Arena = self._local.arena
        except AttributeError:
            arena = self._local.arena = Arena(self.program)
            self.init(arena.address)
        return arena

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        """The inputs must have the ports' shapes and types."""
        arena = self.arena
        for slot, array in zip(arena.inputs, inputs, strict=True):
            slot[...] = array
        self.run(arena.address)
        return [output.copy() for output in arena.outputs]
