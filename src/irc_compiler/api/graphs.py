"""Graph IR for other packages. Ops go by the names that IR text has, so their classes are free to change."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from irc_compiler import frontends
from irc_compiler.api.tensors import TensorInfo
from irc_compiler.frontends.common.options import ReadOptions
from irc_compiler.ir.core.op import Op
from irc_compiler.ir.core.types import ELEMENT_TYPES, Quant, Spec, spec_of
from irc_compiler.ir.graph.base import GraphOp, Literal, SeveralResults
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.graph.dialect import GRAPH
from irc_compiler.ir.support.errors import LAYER, IrcError, OpError
from irc_compiler.passes.graph.rewriting import Rewrite
from irc_compiler.passes.manager.errors import suggestion

_COMPUTING_OPS = {
    kind.name: kind
    for kind in GRAPH.operations
    if issubclass(kind, GraphOp) and not issubclass(kind, Literal)
}


def load_model(
    path: str | os.PathLike[str],
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    *,
    signature: str | None = None,
) -> ModuleOp:
    """Read and verify anything that a frontend reads, or IR text. No pass has run on the result."""
    return frontends.load(path, ReadOptions.of(input_shapes, signature))


def tensor_type(
    shape: Sequence[int],
    dtype: DTypeLike = np.float32,
    *,
    scale: float | Sequence[float] | None = None,
    zero_point: int | Sequence[int] = 0,
    axis: int | None = None,
) -> Attribute:
    """With `scale` it is quantised. With `axis` too, there is one scale for each index along that axis."""
    element = np.dtype(dtype)
    if element not in ELEMENT_TYPES or (scale is not None and element.kind not in "iu"):
        raise IrcError(f"{element} is not a supported {'element' if scale is None else 'quantised'} type")
    quant = None
    if scale is not None:
        scales = tuple(np.ravel(scale).astype(float).tolist())
        points = np.ravel(zero_point)
        if points.dtype.kind not in "iu" or points.size not in (1, len(scales)):
            raise IrcError(f"expected one whole zero point, or one for each scale, found {zero_point!r}")
        zero_points = tuple(np.resize(points, len(scales)).tolist())
        quant = Quant(scales, zero_points, axis, 8 * element.itemsize, element.kind == "i")
    spec = Spec.of(list(shape), quant or element)
    if problem := spec.problem():
        raise IrcError(problem)
    return spec.type


def _spec(typed: SSAValue | Attribute) -> Spec:
    try:
        return spec_of(typed)
    except VerifyException as error:
        raise IrcError(str(error)) from None


@dataclass(frozen=True)
class ValueInfo(TensorInfo):
    """Inside a model a tensor may have a scale for each index along `axis`, and then `scale` is None."""

    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()
    axis: int | None = None
    bits: int | None = None


def tensor_info(value: SSAValue) -> ValueInfo:
    """A value's shape, type and quantiser. Its name is the layer that computes it."""
    spec = _spec(value)
    info = ValueInfo._of(value.owner.layer if isinstance(value.owner, Op) else "", spec)
    if (quant := spec.quant) is None:
        return info
    return replace(info, scales=quant.scales, zero_points=quant.zero_points, axis=quant.axis, bits=quant.bits)


def properties_of(op: Operation) -> dict[str, Any]:
    """As Python values and with their defaults, in the form that `GraphBuilder.op` takes."""
    if not isinstance(op, GraphOp):
        raise OpError(op, "this is not a graph op")
    return op.settings()


def _check_value(value: object, role: str) -> None:
    if not isinstance(value, SSAValue):
        hint = "an op's are in its results" if isinstance(value, Operation) else "constant() makes one"
        raise IrcError(f"{role} must be a value, found {type(value).__name__}; {hint}")


def _checked_kind(name: str, operands: Sequence[object], properties: Mapping[str, Any]) -> type[GraphOp]:
    if name not in _COMPUTING_OPS:
        raise IrcError(f"there is no op {name!r} to build{suggestion(name, _COMPUTING_OPS)}")
    kind = _COMPUTING_OPS[name]
    for unknown in sorted(properties.keys() - kind.declared.keys()):
        raise IrcError(f"{name} has no property {unknown!r}; it has {', '.join(kind.declared) or 'none'}")
    if not kind.arity[0] <= len(operands) <= kind.arity[1]:
        raise IrcError(f"{name} does not take {len(operands)} operands")
    for operand in operands:
        _check_value(operand, f"an operand of {name}")
    return kind


class GraphBuilder:
    """Builds a new model, or adds ops just before `before`. Each op is verified as it is added."""

    def __init__(self, before: Operation | None = None) -> None:
        self._builder = ModelBuilder() if before is None else Rewrite.before(before)
        named = before.attributes.get(LAYER) if before else None
        self.layer = named.data if isinstance(named, StringAttr) else ""
        """The name that the next ops get."""

    def _model(self) -> ModelBuilder:
        if not isinstance(self._builder, ModelBuilder):
            raise IrcError("only a new model takes inputs and outputs")
        return self._builder

    def input(self, name: str, type: Attribute) -> SSAValue:
        return self._model().input(name, _spec(type))

    def constant(self, values: ArrayLike, type: Attribute | None = None) -> SSAValue:
        """`values` are as stored. Without `type` they keep their NumPy type."""
        array = np.asarray(values)
        spec = _spec(type or tensor_type(array.shape, array.dtype))
        if array.shape != spec.shape or not (spec.is_float or (array.astype(spec.dtype) == array).all()):
            raise IrcError(f"these {array.dtype}{list(array.shape)} values do not fit {spec}")
        self._builder.layer = self.layer
        return self._builder.constant(array, spec.element)

    def op(
        self, name: str, /, *operands: SSAValue, type: Attribute | None = None, **properties: Any
    ) -> SSAValue:
        """Without `type` the result has the first operand's element type and the shape that follows."""
        kind = _checked_kind(name, operands, properties)
        if issubclass(kind, SeveralResults):
            raise IrcError(f"{name} has several results; build it with op_results")
        spec = _spec(type) if type else None
        self._builder.layer = self.layer
        element, shape = (spec.element, spec.shape) if spec else (None, None)
        return self._builder.add(kind, *operands, element=element, shape=shape, **properties)

    def op_results(
        self, name: str, /, *operands: SSAValue, types: Sequence[Attribute], **properties: Any
    ) -> tuple[SSAValue, ...]:
        """Like `op`, for an op with any number of results: one for each of `types`."""
        kind = _checked_kind(name, operands, properties)
        if not isinstance(types, Sequence):
            raise IrcError("types must be a list, with one type for each result")
        self._builder.layer = self.layer
        return self._builder.add_several(kind, operands, [_spec(type) for type in types], **properties)

    def finish(self, outputs: Mapping[str, SSAValue]) -> ModuleOp:
        if not isinstance(outputs, Mapping):
            raise IrcError("finish takes the outputs by name, as in {'y': value}")
        for name, value in outputs.items():
            _check_value(value, f"output {name!r}")
        return self._model().finish(outputs)
