"""Runs a framework in a process of its own, since some abort or crash on a model that they cannot run."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from irc_compiler.frontends.common.judges import CannotJudge
from irc_compiler.frontends.common.packages import need_package
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.support.errors import IrcError, inert

_SCRIPT = Path(__file__).with_name("engines.py")
_LONGEST_REASON = 400


def require_framework(package: str) -> None:
    try:
        need_package(package, "it")
    except IrcError as error:
        raise CannotJudge(str(error)) from None


def run_isolated(engine: str, **arguments: Any) -> list[list[Array]]:
    """Calls the function `engine` of `engines.py`."""
    with tempfile.TemporaryDirectory() as folder:
        request, answer = Path(folder, "request"), Path(folder, "answer")
        request.write_bytes(pickle.dumps((engine, arguments)))
        # -P keeps the script's folder off the path, where our `numpy` and `onnx` would hide the real ones.
        command = [sys.executable, "-P", str(_SCRIPT), str(request), str(answer)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if not answer.exists():
            said = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
            raise CannotJudge(_one_line(": ".join(["it crashes on this model", *said])))
        results: list[list[Array]] | str = pickle.loads(answer.read_bytes())
    if isinstance(results, str):
        raise CannotJudge(_one_line(results))
    return results


def _one_line(text: str) -> str:
    return inert(" ".join(text.split())[:_LONGEST_REASON].rstrip("."))
