"""`irc profile`."""

from argparse import Namespace
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from irc_compiler.backends.profiling.layers import LayerCost
from irc_compiler.backends.profiling.timed import profile_on_host
from irc_compiler.backends.profiling.traced import profile_emulated
from irc_compiler.cli.arrays import random_inputs, read_inputs
from irc_compiler.cli.model_options import compiled_model
from irc_compiler.cli.output import show
from irc_compiler.cli.tables import table
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.passes.codegen.targets import find_target

_UNITS = {
    "microseconds": "microseconds",
    "instructions": "emulated instructions",
    "cycles": "modelled cycles",
}


def main(arguments: Namespace) -> None:
    core = find_target(arguments.target, arguments.features).name
    if core == "c":
        raise IrcError("the target c names no machine to measure; profile host or a Cortex-M")
    model = compiled_model(arguments)
    inputs = read_inputs(arguments.input, model.inputs) if arguments.input else random_inputs(model.inputs)
    module = model._program.model.parent_op()
    assert isinstance(module, ModuleOp)
    layers = (profile_on_host if core == "host" else profile_emulated)(module, inputs)
    show(arguments, cost_table(layers), target=model.target, **_fields(layers))


def _units_of(layers: Sequence[LayerCost]) -> list[str]:
    return [unit for unit in _UNITS if any(getattr(layer, unit) is not None for layer in layers)]


def _fields(layers: Sequence[LayerCost]) -> dict[str, object]:
    keys = {unit: _UNITS[unit].replace(" ", "_") for unit in _units_of(layers)} | {"macs": "macs"}
    rows = [
        {"name": layer.layer, "kind": layer.work, "kernel": layer.kernel}
        | {key: getattr(layer, unit) for unit, key in keys.items()}
        for layer in layers
    ]
    return {"layers": rows} | {key: sum(getattr(x, unit) for x in layers) for unit, key in keys.items()}


def cost_table(layers: Sequence[LayerCost]) -> str:
    if not layers:
        return "the model runs no code"
    units = _units_of(layers)
    totals = [sum(getattr(layer, unit) for layer in layers) for unit in units]
    timed = units == ["microseconds"]

    def figures(macs: int, costs: Sequence[float]) -> list[str]:
        per_mac = f"{costs[-1] * (1e6 if timed else 1) / macs:.2f}" if macs else "-"
        share = f"{costs[-1] / (totals[-1] or 1):.0%}"
        return [f"{macs:,}", *(f"{cost:,.{int(timed)}f}" for cost in costs), per_mac, share]

    per_mac = "ps/MAC" if timed else f"{units[-1]}/MAC"
    rows = [["kernel", "MACs", *(_UNITS[unit] for unit in units), per_mac, "share", "layer"]]
    for layer in layers:
        name = layer.layer if len(layer.layer) <= 40 else layer.layer[:37] + "..."
        costs = [getattr(layer, unit) for unit in units]
        rows.append([layer.kernel, *figures(layer.macs, costs), f"{layer.work} {name!r}"])
    rows.append(["in all", *figures(sum(layer.macs for layer in layers), totals), ""])
    return table(rows, f"<{'>' * (len(rows[0]) - 2)}<")
