"""Runs Windows' Python under Wine, with the committed project installed.

    python tools/windows_python.py examples/strokes/classify.py

The first call sets everything up in build/windows, or in $IRC_WINDOWS_HOME. Windows' own pip installs each
new commit, from a clone as Git for Windows makes it: no symbolic links, and CRLF line ends.
It needs git, wine, micromamba and a package index. Give paths as relative ones.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = Path(os.environ.get("IRC_WINDOWS_HOME") or ROOT / "build/windows").absolute()
PYTHON = HOME / "python/python.exe"
SCRIPTS = HOME / "python/Scripts"
PACKAGES = HOME / "python/Lib/site-packages"
VERSION = "3.12"
MOST_SECONDS = 900
WITHOUT_WHAT_WINE_LACKS = """
import _winapi, sys

sys.modules["_wmi"] = None
del _winapi.CopyFile2
"""
TOOLS = {
    "git": "on Debian or Ubuntu: apt install git",
    "wine": "on Debian or Ubuntu: apt install wine wine64",
    "micromamba": "it fetches Windows' Python from conda-forge; install it as the Mamba project describes",
}


def environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PIP_"))}
    # Python starts only with Microsoft's C library, which it brings. No .NET or browser is wanted,
    # nor a desktop, which would hold open the pipes of whichever process started it.
    libraries = "ucrtbase=n,b;mscoree=;mshtml=;explorer.exe="
    return kept | {"WINEPREFIX": str(HOME / "prefix"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": libraries}


def wine(*words: str | Path, folder: Path | None = None, given: bytes = b"") -> subprocess.CompletedProcess:
    """Python under Wine needs pipes for all three streams."""
    command = ["wine", *map(str, words)]
    return subprocess.run(
        command, cwd=folder, env=environment(), input=given, capture_output=True, timeout=MOST_SECONDS
    )


@contextmanager
def kept_running() -> Iterator[None]:
    """Otherwise each call starts Wine's services, and waits for them to end and let go of its pipes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["wine", "cmd"], env=environment(), **pipes) as shell:
        shell.stdout.readline()
        try:
            yield
        finally:
            shell.stdin.write(b"exit\n")
            shell.stdin.close()
            shell.wait()


def require(done: subprocess.CompletedProcess) -> bytes:
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace")
        sys.exit(f"windows_python: status {done.returncode} from {' '.join(map(str, done.args))}\n{output}")
    return done.stdout


def call(*words: str | Path) -> bytes:
    return require(subprocess.run(words, capture_output=True))


def install_python() -> None:
    if (SCRIPTS / "pip3.exe").exists():
        return
    place = ["-p", PYTHON.parent, "--platform", "win-64"]
    call("micromamba", "create", "-q", "-y", *place, "-c", "conda-forge", f"python={VERSION}")
    # Packages for any system went to Unix's `lib`, which would hide `Lib` from Wine.
    shutil.rmtree(PYTHON.parent / "lib", ignore_errors=True)
    require(wine("winecfg", "-v", "win10"))
    (PACKAGES / "sitecustomize.py").write_text(WITHOUT_WHAT_WINE_LACKS)
    require(wine(PYTHON, "-m", "ensurepip"))


def install_packages(wanted: list[str]) -> None:
    """With this system's pip, which is many times quicker than one under Wine."""
    record = HOME / "packages"
    if record.exists() and record.read_text().splitlines() == wanted:
        return
    for_windows = ["--platform", "win_amd64", "--python-version", VERSION, "--only-binary", ":all:"]
    place = ["--upgrade", "--no-compile", "--target", PACKAGES]
    call(sys.executable, "-m", "pip", "install", *place, *for_windows, *wanted)
    record.write_text("\n".join(wanted))


def install_project() -> None:
    commit, record = call("git", "-C", ROOT, "rev-parse", "HEAD"), HOME / "commit"
    if record.exists() and record.read_bytes() == commit:
        return
    record.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=HOME) as name:
        clone = Path(name, "a clone")
        call("git", "clone", "-q", "-c", "core.symlinks=false", "-c", "core.autocrlf=true", ROOT, clone)
        settings = tomllib.loads((clone / "pyproject.toml").read_text(encoding="utf-8"))
        wanted = [
            *settings["build-system"]["requires"],
            *settings["project"]["dependencies"],
            *settings["project"]["optional-dependencies"]["onnx"],
            "pydantic==2.7.0",  # later builds need bcryptprimitives.dll, which Wine 8 lacks
            "colorama",  # tqdm needs it on Windows, and pip judges that by the system that it runs on
        ]
        install_packages(wanted)
        offline = ["--no-index", "--no-build-isolation", "--no-deps", "--no-compile"]
        require(wine(PYTHON, "-m", "pip", "install", *offline, ".", folder=clone))
    record.write_bytes(commit)


def set_up() -> None:
    for name, advice in TOOLS.items():
        if not shutil.which(name):
            sys.exit(f"windows_python: {name} is not on PATH; {advice}")
    HOME.mkdir(parents=True, exist_ok=True)
    install_python()
    install_project()


def main() -> int:
    set_up()
    done = wine(PYTHON, *sys.argv[1:])
    sys.stdout.buffer.write(done.stdout)
    sys.stderr.buffer.write(done.stderr)
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
