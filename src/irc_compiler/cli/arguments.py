"""The command line of `irc`. It imports nothing heavy, so that `--help` is quick."""

import argparse
import re
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from irc_compiler.ir.errors import IrcError
from irc_compiler.ir.sizes import parse_size
from irc_compiler.ir.targets import TARGETS

_EXAMPLES = {
    "compile": "irc compile kws.tflite --target cortex-m4 -o build/kws --name kws",
    "profile": "irc profile kws.tflite --target cortex-m4",
    "report": "irc report kws.tflite --target cortex-m4 --flash-budget 256K --measure -o kws.html",
    "verify": "irc verify kws.tflite --target cortex-m4",
    "run": "irc run kws.tflite --target cortex-m4 --input x.npy --output y.npz",
}


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    if not (match := re.fullmatch(r"(.+)=([1-9]\d*(?:[x,][1-9]\d*)*)", text)):
        raise argparse.ArgumentTypeError(f"expected a form like input=1x3x96x96, found {text!r}")
    return match[1], tuple(map(int, re.split("[x,]", match[2])))


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        type=Path,
        metavar="MODEL",
        help="a .tflite, .onnx or .pt2 file, a training graph, or IR text",
    )
    parser.add_argument(
        "--target", default="host", metavar="T", help=f"{', '.join(TARGETS)} or a plugin's (default: host)"
    )
    parser.add_argument(
        "--quantized-io", action="store_true", help="drop the conversions at the model's float boundary"
    )
    parser.add_argument(
        "--features", default="native", help="the host's CPU features: native, none, or names joined by +"
    )
    parser.add_argument(
        "--input-shape",
        type=_named_shape,
        action="append",
        default=[],
        metavar="NAME=1x3x96x96",
        help="fix an input's symbolic dimensions; give it once for each input",
    )
    parser.add_argument(
        "--io-layout",
        choices=["model", "nhwc"],
        default="model",
        help="nhwc makes channels-first inputs and outputs channels-last",
    )
    parser.add_argument(
        "--optimize",
        choices=["speed", "ram"],
        default="speed",
        help="ram gives the smallest arena within 20%% more instructions",
    )
    parser.add_argument(
        "--ram-budget", type=_size, metavar="64K", help="the fastest plan that fits arena and stack"
    )
    parser.add_argument(
        "--stream-input", action="store_true", help="take the first input a few rows at a time"
    )
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="on the host (default: 1)")
    parser.add_argument("--artifacts", type=Path, metavar="DIR", help="record each stage of the compilation")
    parser.add_argument(
        "--load-plugin",
        action="append",
        default=[],
        metavar="MODULE|FILE.py",
        help="add its passes, dialects, frontends, targets, capabilities and exporters",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of text")
    parser.add_argument("--traceback", action="store_true", help="show where an internal error arose")


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except IrcError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _add_quantization_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("quantisation", argument_default=argparse.SUPPRESS)
    add, widths = group.add_argument, range(2, 9)
    add("--calibration", default=None, metavar="DATA", help="samples: .npy, .npz or a folder of them")
    add("--n-bits", type=int, choices=widths, metavar="2..8", help="default: 8")
    add("--weight-bits", type=int, choices=widths, metavar="2..8", help="default: --n-bits")
    add("--weight-budget", type=_size, metavar="40K", help="choose each layer's width to fit")
    add("--capabilities", metavar="NAME|FILE", help="tflite-int8 (default), imx500, affine, or a TOML file")
    add("--ranges", choices=["auto", "minmax", "percentile", "mse"], help="how activation ranges are set")
    add("--weight-method", choices=["auto", "nearest", "uniform", "table"], help="how weights are rounded")
    add("--allow-float", action="store_true", help="leave in float the ops that the target lacks")


def _add_training_options(parser: argparse.ArgumentParser, compiles: bool) -> None:
    group = parser.add_argument_group("training")
    add = group.add_argument
    add("--params", type=Path, metavar="FILE", help="a training graph's parameters: .pkl or .npz")
    parser.set_defaults(scales=None, train=False, **dict.fromkeys(_TRAINING))
    if compiles:
        add("--scales", type=Path, metavar="FILE", help="a training graph's scale.json")
        add("--train", action="store_true", help="add a training step")
        add("--update", metavar="SPEC", help="what learns, as in bias:4,weights:-1,weights:conv5@0.25")
        add("--loss", choices=["auto", "cross-entropy", "squared-error"], help="default: auto")
        add(
            "--rounding",
            choices=["stochastic", "nearest", "truncate"],
            help="of updates; default: stochastic",
        )
        add("--learning-rate", type=float, metavar="RATE", help="until it is set at run time")


_TRAINING = ("update", "loss", "rounding", "learning_rate")
_QUANTIZATION = (
    *("n_bits", "weight_bits", "weight_budget", "capabilities"),
    *("ranges", "weight_method", "allow_float"),
)


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="irc",
        description="Compile small neural networks to exact, fast C and host code.",
        epilog="examples:\n" + "".join(f"  {example}\n" for example in _EXAMPLES.values()),
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"irc {metadata.version('irc-compiler')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        epilog = f"example:\n  {_EXAMPLES[name]}"
        added = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, formatter_class=layout
        )
        _add_model_options(added)
        _add_quantization_options(added)
        _add_training_options(added, compiles=name in ("compile", "profile", "report"))
        return added

    compile = command("compile", "write C, or LLVM IR and an object file for the host")
    compile.add_argument("-o", dest="folder", type=Path, required=True, metavar="DIR", help="where to write")
    compile.add_argument("--name", default="model", help="of the files, and the prefix in C (default: model)")

    compile.add_argument("--emit", metavar="FORMAT", help="export the graph in a plugin's format instead")
    firmware = compile.add_argument_group("firmware").add_argument
    firmware("--cmake", action="store_true", help="also write CMakeLists.txt, with a library target")
    firmware("--self-test", action="store_true", help="also write a test with a known input and output")
    firmware("--weights-section", metavar="SECTION", help="the linker section for the constants")
    firmware("--code-section", metavar="SECTION", help="the linker section for the code")

    run = command("run", "compile and run once; Cortex-M targets run in QEMU")
    run.add_argument("--input", type=Path, metavar="X.npy|X.npz", help="default: seeded random values")
    run.add_argument("--output", type=Path, metavar="Y.npz", help="save the outputs under their names")
    run.add_argument("--dump", type=Path, metavar="LAYERS.npz", help="save every layer's result too")

    verify = command("verify", "compare with the source framework, and name the first layer that differs")
    verify.add_argument("--input", type=Path, metavar="X.npy|X.npz", help="default: seeded random values")
    verify.add_argument("--runs", type=int, choices=range(1, 1001), default=3, metavar="N", help="default: 3")

    profile = command("profile", "show each layer's kernel and what it costs")
    profile.add_argument("--input", type=Path, metavar="X.npy|X.npz", help="default: seeded random values")

    report = command("report", "write one HTML page on memory, cost, fusion and quantisation")
    report.add_argument("-o", dest="output", type=Path, metavar="FILE", help="the page to write")
    report.add_argument("--flash-budget", type=_size, metavar="256K", help="say whether the model fits in it")
    report.add_argument(
        "--measure", action="store_true", help="run it in the emulator or on the host, rather than estimate"
    )
    return parser


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    arguments = parser.parse_args(argv)
    arguments.quantization = {name: value for name, value in vars(arguments).items() if name in _QUANTIZATION}
    if arguments.quantization and not arguments.calibration:
        parser.error(f"--{next(iter(arguments.quantization)).replace('_', '-')} needs --calibration")

    arguments.training = {name: value for name in _TRAINING if (value := vars(arguments)[name]) is not None}
    if arguments.training and not arguments.train:
        parser.error(f"--{next(iter(arguments.training)).replace('_', '-')} needs --train")
    return arguments
