"""What the commands print does not depend on the system's encoding or line ends."""

import errno
import io
import os
import subprocess
import sys

import pytest

from irc_compiler.cli.status import BAD_INPUT, CLOSED_PIPE, guarded
from irc_compiler.cli.streams import standardize_streams

PROGRAM = """
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = graph.add %x, %x {layer = "層"} : tensor<3xf32>
  func.return %y : tensor<3xf32>
}"""


class Terminal(io.BytesIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("device", "expected"), [(io.BytesIO, "é層\n".encode()), (Terminal, b"\xe9\\u5c64\r\n")]
)
def test_only_a_terminal_keeps_its_conventions(monkeypatch, device, expected):
    stream = io.TextIOWrapper(written := device(), "cp1252", newline="\r\n")
    monkeypatch.setattr(sys, "stdout", stream)
    standardize_streams()
    print("é層", flush=True)
    assert written.getvalue() == expected


def test_inspect_names_any_layer_under_a_narrow_encoding(tmp_path):
    (model := tmp_path / "model.mlir").write_bytes(PROGRAM.encode())
    command = [sys.executable, "-c", "from irc_compiler.cli.main import main; exit(main())", "inspect", model]
    assert "層".encode() in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})


@pytest.mark.parametrize(("system", "status"), [("win32", CLOSED_PIPE), ("linux", BAD_INPUT)])
def test_an_invalid_argument_is_a_closed_pipe_on_windows_alone(monkeypatch, tmp_path, system, status):
    def write():
        raise OSError(errno.EINVAL, "Invalid argument")

    with (tmp_path / "output").open("w") as output, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", output)
        patch.setattr(sys, "platform", system)
        assert guarded("irc", write) == status
