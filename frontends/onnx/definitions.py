"""What the `onnx` package knows about operators: their signatures, and the bodies of those that have one."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, helper
from xdsl.ir import SSAValue

from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.onnx.node import Value
from irc_compiler.ir.core.types import Array, spec_of

Schema = Any
"""An `OpSchema`. The stubs of onnx leave out everything about function bodies."""

OLDEST_OPSET = 7
EXPANDED = (
    "AffineGrid",
    "Attention",
    "BlackmanWindow",
    "CausalConvWithState",
    "CenterCropPad",
    "FlexAttention",
    "GeGLU",
    "HammingWindow",
    "HannWindow",
    "NegativeLogLikelihoodLoss",
    "RotaryEmbedding",
    "Shrink",
    "SoftmaxCrossEntropyLoss",
    "SwiGLU",
)
"""The operators that are tested through their bodies. Any other that has a body is tried as well."""


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def kind_of(node: NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if domain_of(node.domain) else str(node.op_type)


@cache
def schema_of(op_type: str, domain: str, opset: int) -> Schema | None:
    try:
        return defs.get_schema(op_type, opset, domain)
    except (defs.SchemaError, TypeError):  # the latter for a name that is not UTF-8
        return None


def has_body(schema: Schema | None) -> bool:
    return schema is not None and bool(schema.has_function or schema.has_context_dependent_function)


def default_attributes(schema: Schema) -> dict[str, AttributeProto]:
    return {
        name: known.default_value for name, known in schema.attributes.items() if known.default_value.type
    }


def check_signature(node: NodeProto, schema: Schema, given: Mapping[str, AttributeProto]) -> None:
    refuse_unless(len(node.input) <= schema.max_input, f"it cannot take {len(node.input)} inputs")
    refuse_unless(len(node.input) >= schema.min_input, f"it needs {schema.min_input} inputs")
    refuse_unless(1 <= len(node.output) <= schema.max_output, f"it cannot give {len(node.output)} outputs")
    known = schema.attributes
    for name, attribute in given.items():
        refuse_unless(name in known, f"it has no attribute {name!r} in this opset")
        refuse_unless(attribute.type == int(known[name].type), f"{name} must be {known[name].type.name}")
    for name in known.keys() - given.keys():
        refuse_unless(not known[name].required, f"the attribute {name} is missing")


def body_of(node: NodeProto, schema: Schema, opset: int, operands: Sequence[Value | None]) -> FunctionProto:
    """The operator written in others. That may depend on its attributes and on its operands' types."""
    fixed = not schema.has_context_dependent_function
    versions = schema.function_opset_versions if fixed else schema.context_dependent_function_opset_versions
    version = max((v for v in versions if v <= opset), default=min(versions))
    if fixed:
        text = schema.get_function_with_opset_version(version)
    else:
        types = [_type_of(operand).SerializeToString() for operand in operands]
        text = schema.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), types
        )
    refuse_unless(text, "onnx has no definition for these attributes and types")
    body: FunctionProto = FunctionProto.FromString(text)
    return body


def evaluate_with_onnx(node: NodeProto, opset: int, operands: Sequence[Value | None]) -> list[Array]:
    """Fold a node on constants that the IR cannot hold, such as the empty shape of a scalar."""
    from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

    feeds = {name: operand for name, operand in zip(node.input, operands, strict=True) if name}
    graph = helper.make_graph(
        [node],
        "folded",
        [helper.make_empty_tensor_value_info(name) for name in feeds],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # NumPy's, on empty arrays
        results = [np.asarray(result) for result in ReferenceEvaluator(graph, {"": opset}).run(None, feeds)]
    data = feeds.get(node.input[0]) if node.op_type == "ReduceMean" else None
    if isinstance(data, np.ndarray) and not data.size:  # onnx leaves it undefined, and ONNX Runtime gives 0
        return [np.zeros_like(results[0])]
    return results


def _type_of(value: Value | None) -> TypeProto:
    if value is None:
        return TypeProto()
    described = spec_of(value) if isinstance(value, SSAValue) else value
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(described.dtype), described.shape)
