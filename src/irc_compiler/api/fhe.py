"""The method that compiled functions and quantised modules share for the export to Concrete."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from irc_compiler.api.compilation import Compilation
from irc_compiler.fhe import FheExporter
from irc_compiler.fhe.limits import MOST_TABLE_BITS
from irc_compiler.ir.support.files import write_files


class ExportsToFhe(ABC):
    @abstractmethod
    def _integer_graph(self) -> ModuleOp: ...

    def to_fhe(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        encrypted: Iterable[str | int] | str | int | None = None,
        max_bits: int = MOST_TABLE_BITS,
    ) -> str:
        """MLIR for Zama's Concrete, which is also written to `path` if there is one.

        `encrypted` names inputs, or gives their indices; by default all are. A table look-up on more than
        `max_bits` bits is an error.
        """
        listed = [encrypted] if isinstance(encrypted, str | int) else encrypted
        exporter = FheExporter(None if listed is None else tuple(map(str, listed)), max_bits)
        with Compilation():
            text = exporter.export(self._integer_graph().clone())
        if path is not None:
            write_files({Path(path): text})
        return text
