"""A model that learns, with the arithmetic that it has on the device."""

import ctypes
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from irc_compiler.api.batches import as_batch, joined, runs_of
from irc_compiler.api.compilation import Compilation
from irc_compiler.api.compiled import CompiledModel
from irc_compiler.api.export import ExportOptions
from irc_compiler.api.tensors import TensorInfo, as_array
from irc_compiler.backends.llvm.jit import Arena, JitProgram
from irc_compiler.backends.runner import run_c
from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.function import main_function
from irc_compiler.ir.graph.state import LEARNING_RATE, State, Writes, states_of
from irc_compiler.ir.types import Array
from irc_compiler.passes.lower.saved_state import REFUSALS, SavedState
from irc_compiler.passes.pipelines.standard import Compile


class Trainer:
    """Takes batches, and makes one step for each sample. Away from `host`, each call builds and runs the C.

    One trainer must not be used from two threads at once.
    """

    def __init__(self, module: ModuleOp, pipeline: Compile, compilation: Compilation) -> None:
        self._module, self._pipeline = module, pipeline
        self._model = self._compiled(module.clone(), compilation)
        self._format = SavedState(module)
        self._state, self._rate = self._format.write({}), float(states_of(module)[LEARNING_RATE].array.item())
        self._host: tuple[JitProgram, Arena] | None = None
        self.target, self.arena_bytes = self._model.target, self._model.arena_bytes
        *inputs, self.label = self._model.inputs
        self.inputs, self.outputs = tuple(inputs), self._model.outputs

    def _compiled(self, module: ModuleOp, compilation: Compilation) -> CompiledModel:
        compilation.run([self._pipeline], module)
        return CompiledModel(module, load=False, graph=compilation.last_graph)

    @property
    def learning_rate(self) -> float:
        return self._rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        if not 0 <= rate < math.inf:
            raise IrcError(f"the learning rate must be finite and not negative, found {rate}")
        self._rate = float(rate)

    @property
    def state(self) -> bytes:
        """What has been learned, as `model_save_state` writes it. Assign it to restore."""
        return self._state

    @state.setter
    def state(self, saved: bytes) -> None:
        if status := self._format.refusal(bytes(saved)):
            raise IrcError(f"cannot restore this state: {REFUSALS[status]}")
        self._state = self._format.write(self._format.read(bytes(saved)))

    def parameters(self) -> dict[str, Array]:
        """The stored values in `state`, by name."""
        return self._format.read(self._state)

    def step(self, *inputs_and_label: Any) -> float:
        """Learn from each sample in turn, and return the mean loss. Classes may stand for one-hot labels."""
        if len(inputs_and_label) != len(self.inputs) + 1:
            raise IrcError(
                f"expected {len(self.inputs)} inputs and a label, found {len(inputs_and_label)} arrays"
            )
        *inputs, label = inputs_and_label
        batches = [*map(as_batch, inputs, self.inputs), _labels(label, self.label)]
        if not all(len(batch) and np.isfinite(batch).all() for batch in batches):
            raise IrcError("a training batch must not be empty, or hold NaN or infinity")
        return float(np.mean(self._run(runs_of(batches), train=True)))

    def predict(self, *inputs: Any) -> Any:
        if len(inputs) != len(self.inputs):
            raise IrcError(f"expected {len(self.inputs)} inputs, found {len(inputs)}")
        no_label = np.zeros(self.label.shape, self.label.dtype)
        runs = [(*sample, no_label) for sample in runs_of(list(map(as_batch, inputs, self.inputs)))]
        return joined(self._run(runs, train=False) if runs else [], self.outputs)

    def export(
        self, folder: str | os.PathLike[str], name: str = "model", **options: Unpack[ExportOptions]
    ) -> list[Path]:
        """As `CompiledModel.export`. `model_init` starts from what has been learned, at the present rate."""
        module, now = self._module.clone(), self._format.read(self._state)
        now[LEARNING_RATE] = np.array(self._rate, np.float32)
        recurrent = {op.state.key for op in main_function(module).walk() if isinstance(op, Writes)}
        for op in module.walk():
            if isinstance(op, State) and op.key in now and op.key not in recurrent:
                op.data = now[op.key].tobytes()
        with Compilation() as compilation:
            model = self._compiled(module, compilation)
        return model.export(folder, name, **options)

    def _run(self, runs: Sequence[Sequence[Array]], train: bool) -> list[list[Array]]:
        checked = [self._model._checked(run) for run in runs]
        if self.target != "host":
            result = run_c(
                self._model._program, checked, train=train, learning_rate=self._rate, state=self._state
            )
            self._state = result.state
            return result.outputs
        if self._host is None:
            loaded = JitProgram(self._model._program)
            self._host = loaded, loaded.arena
        (jit, arena), results = self._host, []
        call = jit.entry_points
        call["restore_state"](arena.address, self._state, len(self._state))
        call["set_learning_rate"](arena.address, self._rate)
        for run in checked:
            for slot, array in zip(arena.inputs, run, strict=True):
                slot[...] = array
            call["train_step" if train else "run"](arena.address)
            results.append(
                [np.array(call["loss"](arena.address))] if train else [y.copy() for y in arena.outputs]
            )
        call["save_state"](arena.address, buffer := ctypes.create_string_buffer(len(self._state)))
        self._state = buffer.raw
        return results


def _labels(given: Any, info: TensorInfo) -> Array:
    array, count = as_array(given, "the label"), math.prod(info.shape)
    if array.dtype.kind not in "iu" or array.ndim > 1 or count == 1:
        return as_batch(array, info)
    if array.size and not 0 <= array.min() <= array.max() < count:
        raise IrcError(f"classes must lie within 0..{count - 1}, found {array.min()}..{array.max()}")
    return np.asarray(array.reshape(-1, 1) == np.arange(count), info.dtype).reshape(-1, *info.shape)
