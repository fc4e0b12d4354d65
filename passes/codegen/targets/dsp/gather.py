"""Widens the inputs under one window to int16, in the layout that a `Product` reads."""

from dataclasses import dataclass

import numpy as np

from irc_compiler.ir.core.types import Array
from irc_compiler.ir.loop.builder import FunctionBuilder
from irc_compiler.ir.loop.types import I16, I32, U8
from irc_compiler.ir.loop.values import Index, Operand, Pointer
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.arm.intrinsics import EVEN_BYTES, ODD_BYTES, UNSIGNED_BYTES

_BATCH = 4
"""Words that are loaded together."""


@dataclass(frozen=True)
class Gather:
    """A window is `runs` stretches of `length` neighbouring bytes.

    A whole word becomes two steps, of its even and its odd bytes. The bytes that are left over at the end of
    each run follow the words of all runs.
    """

    runs: int
    length: int
    pitch: int
    """Words from one step to the next."""
    zero_point: int
    """What padding holds."""

    @property
    def words(self) -> int:
        return self.length // 4

    @property
    def scratch_bytes(self) -> int:
        return (self.runs * self.length + 1) // 2 * 4 * self.pitch

    @property
    def cycles(self) -> int:
        """For one window."""
        return self.runs * (6 + 6 * self.words + 3 * (self.length % 4))

    def order(self) -> Array:
        """For each int16 in turn, its index in the window."""
        indices = np.arange(self.runs * self.length).reshape(self.runs, self.length)
        whole = indices[:, : 4 * self.words].reshape(-1, 4)[:, [0, 2, 1, 3]]
        return np.concatenate([whole.ravel(), indices[:, 4 * self.words :].ravel()])

    def pad(self, b: FunctionBuilder, steps: Pointer, run: Index) -> None:
        """Write a run that is all padding."""
        self._pad_words(b, self._steps_of(steps, run), range(self.words))
        for byte in range(4 * self.words, self.length):
            self._store_byte(steps, run, byte, self.zero_point)

    def widen(
        self, b: FunctionBuilder, steps: Pointer, run: Index, source: Pointer, real: range | None = None
    ) -> None:
        """Write a run. Bytes outside `real` are padding, and `source` points to the first that is not."""
        real = range(self.length) if real is None else real
        touched = range(min(real.start // 4, self.words), min(ceil_div(real.stop, 4), self.words))
        whole = range(ceil_div(real.start, 4), real.stop // 4)
        first = self._steps_of(steps, run)
        self._pad_words(b, first, range(touched.start))
        self._pad_words(b, first, range(touched.stop, self.words))
        if whole:
            start = source + (4 * whole.start - real.start)
            self._widen_words(b, first + 2 * self.pitch * whole.start, start, len(whole))
        loose = [4 * word + byte for word in touched if word not in whole for byte in range(4)]
        loose += range(4 * self.words, self.length)
        values = [source[byte - real.start].to(I16) if byte in real else self.zero_point for byte in loose]
        for byte, value in zip(loose, values, strict=True):
            self._store_byte(steps, run, byte, value)

    def _steps_of(self, steps: Pointer, run: Index) -> Pointer:
        return steps.view(I32) + run * (2 * self.words * self.pitch)

    def _store_byte(self, steps: Pointer, run: Index, byte: int, value: Operand) -> None:
        if byte < 4 * self.words:
            step = self._steps_of(steps, run) + (byte // 4 * 2 + byte % 2) * self.pitch
            step.view(I16)[byte // 2 % 2] = value
        else:
            index = run * (self.length % 4) + (4 * self.words * self.runs + byte % 4)
            steps.view(I16)[(index >> 1) * (2 * self.pitch) + (index & 1)] = value

    def _pad_words(self, b: FunctionBuilder, steps: Pointer, words: range) -> None:
        for word in b.loop(words.start, words.stop, name="word"):
            pair = steps + word * (2 * self.pitch)
            pair[0] = pair[self.pitch] = (self.zero_point & 0xFFFF) * 0x10001

    def _widen_words(self, b: FunctionBuilder, steps: Pointer, source: Pointer, count: int) -> None:
        even, odd = UNSIGNED_BYTES if source.element == U8 else (EVEN_BYTES, ODD_BYTES)

        def batch(first: Index, size: int) -> None:
            bytes_at, steps_at = source + first * 4, steps + first * (2 * self.pitch)
            words = [bytes_at.load(4 * i, type=I32, unaligned=True) for i in range(size)]
            for i, word in enumerate(words):
                steps_at[2 * i * self.pitch] = b.compute(even, word)
                steps_at[(2 * i + 1) * self.pitch] = b.compute(odd, word)

        rest = count % _BATCH
        for first in b.loop(0, count - rest, _BATCH, name="word"):
            batch(first, _BATCH)
        batch(count - rest, rest)
