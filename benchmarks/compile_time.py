"""The CPU time of whole `irc compile` runs, alone or side by side with another checkout of irc.

Each figure is user plus system time, the least of several runs, with warm .pyc files.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

IRC = "import sys; from irc_compiler.cli.main import main; sys.exit(main())"


def cpu_seconds(checkout, *arguments):
    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    environment.setdefault("PYTHONPYCACHEPREFIX", str(Path(tempfile.gettempdir(), "irc-benchmark-pyc")))
    before = spent()
    subprocess.run([sys.executable, "-c", IRC, *arguments], env=environment, check=True, capture_output=True)
    return spent() - before


def compile_seconds(checkout, model, target):
    with tempfile.TemporaryDirectory() as folder:
        return cpu_seconds(checkout, "compile", model, "--target", target, "-o", folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--targets", nargs="+", default=["host", "cortex-m4"])
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--runs", type=int, default=3, help="the first may also write .pyc files")
    arguments = parser.parse_args()
    checkouts = [Path(__file__).resolve().parents[1]]
    if arguments.against:
        checkouts.append(arguments.against)
    ratios = []
    for model in arguments.models:
        for target in arguments.targets:
            # The checkouts take turns, so that a busy spell slows both.
            runs = [[compile_seconds(c, model, target) for c in checkouts] for _ in range(arguments.runs)]
            ours, *theirs = map(min, zip(*runs, strict=True))
            line = f"{model.stem:20} {target:12} {ours:6.2f} s"
            if theirs:
                ratios.append(ours / theirs[0])
                line += f"  against {theirs[0]:6.2f} s  {ratios[-1]:.2f}"
            print(line, flush=True)
    if ratios:
        print(f"geometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
