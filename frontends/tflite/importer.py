"""Walks a model's operators through the table of converters, and gathers every refusal."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from irc_compiler.frontends.tflite import arithmetic, layers, movement
from irc_compiler.frontends.tflite.node import Converter, Node, Scope, refuse_unless
from irc_compiler.frontends.tflite.reader import Model, Operator, Tensor, default_options
from irc_compiler.frontends.tflite.tensors import declared_spec
from irc_compiler.ir.errors import IrcError, OpError
from irc_compiler.ir.types import spec_of

CONVERTERS: dict[str, Converter] = {**layers.CONVERTERS, **arithmetic.CONVERTERS, **movement.CONVERTERS}
_MOST_LAYERS_NAMED = 20
"""For each cause."""


@dataclass(frozen=True)
class Imported:
    module: ModuleOp
    values: dict[int, SSAValue]
    """By tensor index, for comparing inner tensors with the reference's."""


def import_model(model: Model) -> Imported:
    scope = Scope(model.file_bytes)
    for tensor in model.inputs:
        refuse_unless(tensor not in scope.values, f"tensor {tensor.name!r} is an input twice")
        scope.values[tensor] = scope.builder.input(tensor.name, declared_spec(tensor))
    refusals: dict[tuple[str, str], list[str]] = defaultdict(list)
    lost: set[Tensor] = set()
    for operator in model.operators:
        try:
            refuse_unless(operator.kind in CONVERTERS, "")
            if lost.isdisjoint(operator.inputs):
                with np.errstate(all="ignore"):  # absurd scales overflow, as they do in the reference
                    _convert(scope, operator, CONVERTERS[operator.kind])
                continue
        except IrcError as error:
            reason = error.reason if isinstance(error, OpError) else str(error)
            refusals[operator.kind, reason].append(operator.layer)
        lost.update(tensor for tensor in operator.outputs if not _stand_in(scope, tensor))
    refuse_unless(not refusals, _report(refusals))
    refuse_unless(model.outputs, "the model has no outputs")
    scope.builder.layer = ""
    module = scope.builder.finish([(tensor.name, scope.value(tensor)) for tensor in model.outputs])
    values = {i: scope.values[tensor] for i, tensor in enumerate(model.tensors) if tensor in scope.values}
    return Imported(module, values)


def _convert(scope: Scope, operator: Operator, converter: Converter) -> None:
    (fewest, most), count = converter.inputs, len(operator.inputs)
    refuse_unless(fewest <= count <= most, f"it cannot take {count} inputs")
    refuse_unless(len(operator.outputs) == 1, f"expected one output, found {len(operator.outputs)}")
    (result,) = operator.outputs
    fresh = result.data is None and result not in scope.values and result not in scope.folded
    refuse_unless(fresh, f"tensor {result.name!r} already has a value")
    options = {}
    if converter.options:
        stored = operator.options_table
        refuse_unless(stored in ("", converter.options), f"expected {converter.options}, found {stored}")
        options = operator.options if stored else default_options(converter.options)
    scope.builder.layer = operator.layer
    node = Node(scope, operator, options)
    if converter.types:
        x = spec_of(node.input())
        refuse_unless(x.dtype.name in converter.types, f"{x.dtype} input is not supported")
        refuse_unless(x.quant or x.dtype.itemsize >= 4, f"its {x.dtype} input has no scale")
    value = converter.convert(node)
    if isinstance(value, np.ndarray):
        node.check_shape(value.shape)
        refuse_unless(value.dtype == node.output.dtype, f"the result must be {value.dtype}")
        refuse_unless(not options.get("fused_activation_function"), "a shape cannot have an activation")
        scope.folded[result] = value
    else:
        node.check_shape(spec_of(value).shape)
        scope.values[result] = node.activated(value)


def _stand_in(scope: Scope, tensor: Tensor) -> bool:
    """Replace a refused operator's result with an input, so that later operators are still checked.

    Not so for what may be a shape: its readers would be refused for a fault that is not theirs.
    """
    try:
        spec = declared_spec(tensor)
    except IrcError:
        return False
    if tensor.dynamic - {0} or not (spec.quant or spec.is_float):
        return False
    scope.values[tensor] = scope.builder.input(tensor.name, spec)
    return True


def _report(refusals: dict[tuple[str, str], list[str]]) -> str:
    total = sum(map(len, refusals.values()))
    lines = [f"{total} {'layer' if total == 1 else 'layers'} cannot be compiled:"]
    for (kind, reason), names in refusals.items():
        where = ", ".join(map(repr, names[:_MOST_LAYERS_NAMED]))
        if len(names) > _MOST_LAYERS_NAMED:
            where += f" and {len(names) - _MOST_LAYERS_NAMED} more"
        cause = f"{kind}: {reason}" if reason else f"{kind} is not supported"
        lines.append(f"  {cause} ({'layer' if len(names) == 1 else 'layers'} {where})")
    return "\n".join(lines)
