"""The results of a model's layers, as its source has them."""

from collections.abc import Mapping

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, StringAttr
from xdsl.dialects.func import ReturnOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from irc_compiler.ir.core.function import NAME, main_function, output_names, outputs_of
from irc_compiler.ir.graph.base import Constant, GraphOp, Literal, viewed
from irc_compiler.ir.graph.checks import checking_ops


def layer_results(module: ModuleOp) -> dict[str, SSAValue]:
    """A layer may be several ops in a row. Its result is the last one's first. A repeated name gets `#2`."""
    results: dict[str, SSAValue] = {}
    previous, name, counts = None, "", dict[str, int]()
    function = main_function(module)
    idle = {*checking_ops(function), *(op for op in function.body.ops if isinstance(op, Literal))}
    for op in function.body.ops:
        if (
            isinstance(op, GraphOp)
            and op not in idle
            and not isinstance(viewed(op.results[0]).owner, Constant)
        ):
            if not op.layer or op.layer != previous:
                previous, stem = op.layer, op.layer or op.name
                counts[stem] = counts.get(stem, 0) + 1
                name = stem if counts[stem] == 1 else f"{stem}#{counts[stem]}"
            results[name] = op.results[0]
    return results


def also_return(module: ModuleOp, values: Mapping[str, SSAValue]) -> None:
    """Add outputs after the model's own."""
    function = main_function(module)
    returned, names = function.get_return_op(), [*output_names(function), *values]
    assert returned is not None
    Rewriter.replace_op(returned, ReturnOp(*outputs_of(function), *values.values()))
    function.res_attrs = ArrayAttr(DictionaryAttr({NAME: StringAttr(name)}) for name in names)
    results = [value.type for value in outputs_of(function)]
    function.function_type = FunctionType.from_lists(function.body.block.arg_types, results)
