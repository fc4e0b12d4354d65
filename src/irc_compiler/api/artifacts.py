"""A folder that records one compilation."""

import hashlib
import itertools
import os
import re
from pathlib import Path

from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.support.files import write_files

_LEDGER = ".irc-artifacts"
"""A line for each file that we wrote: its SHA-256 and its name. Only an unchanged one is ever removed."""


def _entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


class CompilationArtifacts:
    """Pass one as `artifacts=`. Each compilation replaces the last one's files, and touches no others."""

    def __init__(self, folder: str | os.PathLike[str] = "irc-artifacts") -> None:
        self.folder = Path(folder)
        self.files: list[Path] = []
        """What the latest compilation wrote."""
        self._entries: list[str] = []

    def _begin(self, model: str) -> None:
        """The `model` may be one of the last compilation's files, and then it stays."""
        self.files, self._entries = [], []
        ledger = self.folder / _LEDGER
        try:
            recorded = set(ledger.read_text(errors="replace").splitlines()) if ledger.is_file() else set()
            for name in {entry.partition("  ")[2] for entry in recorded}:
                path = self.folder / name
                plain = re.fullmatch(r"\w[\w.-]*", name) and path.is_file() and not path.is_symlink()
                is_model = plain and os.path.isfile(model) and path.samefile(model)
                if plain and not is_model and _entry(name, path.read_bytes()) in recorded:
                    path.unlink()
        except OSError as error:
            raise IrcError(f"cannot use {self.folder} for artifacts: {error.strerror}") from None

    def _write(self, name: str, content: str | bytes) -> Path:
        """Where the name is taken, a number is added to it."""
        wanted, data = self.folder / name, content.encode() if isinstance(content, str) else content
        numbered = (wanted.with_stem(f"{wanted.stem}.{number}") for number in itertools.count(1))
        path = next(path for path in itertools.chain([wanted], numbered) if not os.path.lexists(path))
        self._entries.append(_entry(path.name, data))
        write_files({path: data, self.folder / _LEDGER: "".join(f"{entry}\n" for entry in self._entries)})
        self.files.append(path)
        return path
