"""What one training step of a Tiny Training Engine graph costs on an emulated Cortex-M4.

The folder holds graph.json, params.pkl, scale.json and expected.npz, whose input and label are used.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from irc_compiler.backends.c import emit_c, emit_header
from irc_compiler.frontends.tte import read_training_graph
from irc_compiler.ir.loop.program import Program
from irc_compiler.passes.manager import PassManager
from irc_compiler.passes.pipelines.standard import Compile

SHARED = Path(__file__).resolve().parents[2] / "shared"
GLUE = """
#include <string.h>
#include "model.h"
static unsigned char arena[MODEL_ARENA_BYTES] __attribute__((aligned(16)));
static const float label[] = {%s};
void bench_setup(void) { model_init(arena); memcpy(model_input(arena, 1), label, sizeof label); }
void *bench_input(unsigned *bytes) { *bytes = MODEL_INPUT0_BYTES; return model_input(arena, 0); }
void bench_run(void) { model_train_step(arena); }
void *bench_output(unsigned *bytes) {
    static float loss;
    loss = model_loss(arena);
    *bytes = sizeof loss;
    return &loss;
}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=SHARED / "models" / "training")
    parser.add_argument("--meter", type=Path, default=SHARED / "tools" / "mcu-meter")
    parser.add_argument("--cycles", action="store_true", help="also model the cycles, which is slow")
    parser.add_argument("--optimize", choices=["speed", "ram"], default="speed")
    parser.add_argument("--rounding", default="stochastic")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the C and the linked image here")
    options = parser.parse_args()

    files = (options.folder / name for name in ("graph.json", "params.pkl", "scale.json"))
    module = read_training_graph(*files, train=True, rounding=options.rounding)
    PassManager([Compile(target="cortex-m4", optimize=options.optimize)]).run(module)
    program, sample = Program.of(module), np.load(options.folder / "expected.npz")
    with tempfile.TemporaryDirectory() as temporary:
        work = (options.keep or Path(temporary)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        (work / "model.c").write_text(emit_c(program))
        (work / "model.h").write_text(emit_header(program))
        (work / "glue.c").write_text(GLUE % ", ".join(map(str, sample["label"].flat)))
        sample["input"].tofile(work / "input.bin")
        command = [options.meter, work / "model.c", work / "glue.c", "--keep", work / "image.elf"]
        command += [
            "--input",
            work / "input.bin",
            "--output",
            work / "loss.bin",
            *["--cycles"] * options.cycles,
        ]
        figures = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        (loss,) = np.fromfile(work / "loss.bin", np.float32)

    print(f"loss             {loss:.6g} (expected {sample['fwd@output'].item():.6g})")
    print(f"RAM with stack   {figures['static_ram'] + figures['stack']:,} bytes")
    print(f"flash            {figures['flash']:,} bytes")
    print(f"instructions     {figures['instructions']:,}")
    if options.cycles:
        print(f"modelled cycles  {figures['cycles']:,}")


if __name__ == "__main__":
    main()
