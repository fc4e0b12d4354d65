"""Loads a program into this process."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import binding

from irc_compiler.backends.llvm.machine import compile_object
from irc_compiler.backends.llvm.module import DATA_ALIGNMENT, OVERREAD_BYTES
from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.loop.program import Program
from irc_compiler.ir.loop.structure import ENTRY_POINTS, Port
from irc_compiler.ir.loop.types import Type
from irc_compiler.ir.targets import detected_features
from irc_compiler.ir.types import Array


def _c_type(type: Type) -> Any:
    return ctypes.c_void_p if type.is_pointer else np.ctypeslib.as_ctypes_type(type.dtype)


def _aligned_bytes(size: int) -> Array:
    room = np.zeros(size + OVERREAD_BYTES + DATA_ALIGNMENT, np.uint8)
    start = -room.ctypes.data % DATA_ALIGNMENT
    return room[start : start + size]


class Arena:
    """One arena, with the model's inputs and outputs as arrays inside it."""

    def __init__(self, program: Program) -> None:
        self.bytes = _aligned_bytes(max(program.model.arena_bytes, 1))
        self.address = ctypes.c_void_p(self.bytes.ctypes.data)
        self.inputs = [np.zeros(p.spec.shape, p.spec.dtype) for p in program.inputs[: program.streams_input]]
        self.inputs += map(self._view, program.inputs[program.streams_input :])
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
        for name in program.entry_points:
            library.export_symbol(f"model_{name}")
        self._engine = binding.create_lljit_compiler()
        self._library = library.link(self._engine, "model")
        self.entry_points = {name: self._function(name) for name in program.entry_points}
        self.init, self.run = self.entry_points["init"], self.entry_points["run"]
        if program.streams_input:
            self.run = self._push_and_run
        self._local = threading.local()

    def _push_and_run(self, address: ctypes.c_void_p) -> None:
        picture = self.arena.inputs[0]
        self.entry_points["push_rows"](address, picture.ctypes.data, 0, picture.shape[1])
        self.entry_points["run"](address)

    def _function(self, name: str) -> Callable[..., Any]:
        parameters, result = ENTRY_POINTS[name]
        prototype = ctypes.CFUNCTYPE(_c_type(result) if result else None, *map(_c_type, parameters))
        return prototype(self._library[f"model_{name}"])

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
