"""Tables for the terminal."""

from collections.abc import Sequence

from irc_compiler.ir.support.errors import inert


def table(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """`alignments` has a < or a > for each column. Cells may come from a model, so they are made inert."""
    cells = [[inert(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map("{:{}{}}".format, row, alignments, widths)) for row in cells)
    return "\n".join(line.rstrip() for line in lines)
