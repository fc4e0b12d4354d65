"""What int8 models cost on an emulated Cortex-M, as a Markdown table. Every output is checked first.

With --peers, a CSV file of other tools' figures (model, cpu, instructions, cycles, ram), it also gives the
best peer's cost over ours.
"""

import argparse
import csv
import statistics
from pathlib import Path

import numpy as np

from irc_compiler import frontends
from irc_compiler.api.compiled import CompiledModel
from irc_compiler.backends.profiling.traced import profile_emulated
from irc_compiler.cli.arrays import random_inputs
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.passes.manager import PassManager
from irc_compiler.passes.pipelines.standard import Compile


def measure(path: Path, options: argparse.Namespace) -> dict[str, int]:
    graph = frontends.load(path)
    lowered = graph.clone()
    PassManager([Compile(target=options.target, optimize=options.optimize)]).run(lowered)
    model = CompiledModel(lowered)
    inputs = random_inputs(model.inputs)
    result = model._run([inputs])
    if not all(map(np.array_equal, result.outputs[0], interpret(graph, inputs))):
        raise SystemExit(f"{path}: the outputs differ from the interpreter's")
    counts = result.figures
    figures = {"instructions": counts.instructions}
    if options.target == "cortex-m4":
        figures["cycles"] = sum(layer.cycles for layer in profile_emulated(lowered, inputs))
    return figures | {"ram": counts.static_ram_bytes + counts.stack_bytes, "flash": counts.flash_bytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--target", default="cortex-m4")
    parser.add_argument("--optimize", choices=["speed", "ram"], default="speed")
    parser.add_argument("--peers", type=Path)
    options = parser.parse_args()
    peers = list(csv.DictReader(options.peers.read_text().splitlines())) if options.peers else []

    ratios: dict[str, list[float]] = {}
    for index, path in enumerate(options.models):
        figures, cells = measure(path, options), []
        if not index:
            print(f"| model | {' | '.join(figures)} |\n|---|{'--:|' * len(figures)}")
        rivals = [row for row in peers if (row["model"], row["cpu"]) == (path.stem, options.target)]
        for name, ours in figures.items():
            if best := min((int(row[name]) for row in rivals if row.get(name)), default=0):
                ratios.setdefault(name, []).append(best / ours)
            cells.append(f"{ours:,}" + (f" ({best / ours:.2f}x)" if best else ""))
        print(f"| {path.stem} | {' | '.join(cells)} |", flush=True)
    for name, values in ratios.items():
        print(f"{name}: {statistics.geometric_mean(values):.2f}x (geometric mean), worst {min(values):.2f}x")


if __name__ == "__main__":
    main()
