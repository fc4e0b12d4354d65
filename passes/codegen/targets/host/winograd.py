"""What the int8 and float kernels share of Winograd's F(2x2, 3x3): 16 products in place of 36.

    a patch of      transform      16 points, each in a matrix      transform      2x2
    4x4 inputs     ---------->     product over the channels       ---------->    outputs

After Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". Its weaknesses: the weights grow
by 16/9, and a range of one row saves nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from irc_compiler.ir.graph.linear import Conv2D
from irc_compiler.ir.loop.types import INDEX
from irc_compiler.ir.loop.values import Index, Pointer, Value
from irc_compiler.ir.support.arithmetic import ceil_div
from irc_compiler.passes.codegen.drivers.rows import cut_row
from irc_compiler.passes.codegen.kernel import Frame, RowKernel, Rows
from irc_compiler.passes.codegen.nests import moved, strips

POINTS = 16
_DOUBLED = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], np.int16)
WEIGHT_TRANSFORM = np.kron(_DOUBLED, _DOUBLED)
"""From the 9 taps to four times the 16 points, which keeps it in integers."""


def _to_points(d: Sequence[Value]) -> list[Value]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _from_points(m: Sequence[Value]) -> list[Value]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _on_both_axes(
    transform: Callable[[Sequence[Value]], list[Value]], square: Sequence[Value]
) -> list[Value]:
    """Transform the rows of a 4x4 square, and then its columns. Both squares are listed row by row."""
    rows = [transform(square[start : start + 4]) for start in range(0, POINTS, 4)]
    columns = [transform(column) for column in zip(*rows, strict=True)]
    return [value for row in zip(*columns, strict=True) for value in row]


def transform_outputs(points: Sequence[Value]) -> list[Value]:
    """A patch's four outputs, row by row."""
    return _on_both_axes(_from_points, points)


@dataclass(frozen=True)
class Points:
    """The points of a band's patches in scratch. Each is a run of channels, and strides are in elements."""

    start: Pointer
    patch_stride: int
    point_stride: int

    def at(self, patch: Index, point: Index = 0) -> Pointer:
        return moved(moved(self.start, patch * self.patch_stride), point * self.point_stride)


class Winograd(RowKernel[Conv2D]):
    implements = Conv2D

    def fits(self) -> bool:
        is_3x3 = all((sweep.taps, sweep.stride, sweep.dilation) == (3, 1, 1) for sweep in self.op.sweeps)
        return is_3x3 and self.op.groups == 1 and super().fits()

    @property
    def inputs(self) -> int:
        return self.op.input.shape[3]

    @property
    def patches_down(self) -> int:
        return ceil_div(self.op.output.shape[1], 2)

    @property
    def patches_across(self) -> int:
        return ceil_div(self.op.output.shape[2], 2)

    def rows_per_tile(self) -> int:
        return 2

    def transform_inputs(
        self,
        frame: Frame,
        source: Rows,
        top: Index,
        patch_rows: Index,
        end: Index,
        points: Points,
        lanes: int,
    ) -> None:
        """For the output rows from `top` on, in a range that stops at `end`."""
        b, along = frame.b, self.op.sweeps[1]
        patches = replace(along, taps=4, stride=2, after=along.after + along.outputs % 2)
        for row in b.loop(patch_rows, name="row"):
            rows = self._input_rows(frame, source, top + row * 2, end)
            for stretch in cut_row(patches, 1):
                for x in b.loop(stretch.starts.start, stretch.starts.stop, name="x"):
                    corners = [moved(at, x * (2 * self.inputs)) + -along.before * self.inputs for at in rows]
                    patch = points.at(row * self.patches_across + x)
                    self._transform_patch(
                        corners, stretch.along.real_taps(0), patch, points.point_stride, lanes
                    )

    def _transform_patch(
        self, rows: Sequence[Pointer], real: range, to: Pointer, stride: int, lanes: int
    ) -> None:
        """Only the `real` columns of its four rows are read."""
        b = to.base.b
        for channel, count in strips(b, self.inputs, lanes, "channel"):
            padding = b.const(self.op.input.zero_point, to.element.x(count))
            square = [
                moved(row, channel).load(j * self.inputs, count).to(to.element) if j in real else padding
                for row in rows
                for j in range(4)
            ]
            for point, value in enumerate(_on_both_axes(_to_points, square)):
                moved(to, channel).store(point * stride, value)

    def _input_rows(self, frame: Frame, source: Rows, y: Index, end: Index) -> list[Pointer]:
        """The four behind output rows y and y + 1."""
        b, down, spec = frame.b, self.op.sweeps[0], self.op.input
        padding = frame.constant("padding", np.full(source.row_size, spec.zero_point, spec.dtype))
        # Rows that only outputs beyond `end` need may not exist yet.
        limit = b.minimum(end + (2 - down.before), down.extent)
        rows = []
        for i in range(4):
            index = b.coerce(y + (i - down.before), INDEX)
            nearest = source.at(index.max(0).min(down.extent - 1))
            rows.append(b.select((index >= 0) & (index < limit), nearest, padding))
        return rows
