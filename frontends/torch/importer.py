"""Replays a program's steps through the tracer, and gathers every refusal."""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from irc_compiler.frontends.torch.dimensions import fix_shapes
from irc_compiler.frontends.torch.program import Graph, Program, Ref, Step, user_line
from irc_compiler.frontends.torch.table import first_line, refuse_unless
from irc_compiler.frontends.torch.tensors import STATELESS, Tensors, is_known, numpy_type
from irc_compiler.frontends.torch.tracer import Tracer, Unsupported, check_supported
from irc_compiler.ir.errors import IrcError, OpError
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.types import Shape, Spec
from irc_compiler.passes.manager import PassManager
from irc_compiler.passes.simplify.dce import Dce
from irc_compiler.passes.simplify.fold_constants import FoldConstants

_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **{
        f"operator.{name}": getattr(operator, name)
        for names in ("add sub mul truediv floordiv mod neg pos and_ or_ rshift", "eq ne lt le gt ge")
        for name in names.split()
    },
    **{f"math.{name}": getattr(math, name) for name in ("floor", "ceil", "trunc")},
    "operator.pow": lambda x, y: type(x + y)(math.pow(x, y)),
    "torch.sym_int": int,
    "torch.sym_float": float,
    "torch.sym_max": max,
    "torch.sym_min": min,
    "torch.sym_not": operator.not_,
    "torch.sym_ite": lambda condition, x, y: x if condition else y,
    "torch._sym_sqrt": math.sqrt,
    "builtins.round": round,
}
"""Arithmetic on symbolic sizes, which are plain numbers by now."""
_HINTS = ("aten._assert_tensor_metadata.", "aten._assert_async.", "aten.sym_constrain_range", "profiler.")
_MOST_LAYERS_NAMED = 20
"""For each cause."""
_LOST = object()
"""The result of a refused step, where not even its shape is known."""


def import_program(program: Program, input_shapes: Mapping[str, Shape]) -> ModuleOp:
    refuse_unless(not program.mutations, f"the model updates {', '.join(program.mutations)}, and {STATELESS}")
    shapes = fix_shapes(program, input_shapes)
    # Without autograd, composite ops such as `linear` reach the tracer whole.
    with torch.inference_mode(), _without_mkldnn():
        module = _Importer(program).build(shapes)
    PassManager([Dce(), FoldConstants(), Dce()]).run(module)
    return module


@contextmanager
def _without_mkldnn() -> Iterator[None]:
    """Or recurrent layers would decompose into that library's ops."""
    backend: Any = torch.backends.mkldnn
    was, backend.enabled = backend.enabled, False
    try:
        yield
    finally:
        backend.enabled = was


class _Importer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.builder = ModelBuilder()
        self.fixed = {name: _on_cpu(name, value) for name, value in program.fixed.items()}
        self.tensors = Tensors(self.builder, [x for x in self.fixed.values() if isinstance(x, Tensor)])
        self.tracer = Tracer(self.tensors)
        self.refusals: dict[str, list[Step]] = defaultdict(list)
        self.steps_in = Counter(step.module_path for step in program.graph.walk())
        self.parents = {path[:i] for path in self.steps_in for i, letter in enumerate(path) if letter == "."}

    def build(self, shapes: list[Shape]) -> ModuleOp:
        scope = dict(self.fixed)
        for input, shape in zip(self.program.inputs, shapes, strict=True):
            try:
                scope[input.ref.name] = self._input(input.name, shape, input.dtype)
            except IrcError as error:
                raise IrcError(f"input {input.name!r}: {error}") from None
        self._run(self.program.graph, scope)
        refuse_unless(not self.refusals, self._report())
        self.builder.layer = ""
        results = [(name, _resolve(result, scope)) for name, result in self.program.outputs]
        results = [(name, result) for name, result in results if result is not None]
        refuse_unless(results, "the model has no outputs")
        named = [(name or f"output{index}", result) for index, (name, result) in enumerate(results)]
        return self.builder.finish([(name, self._output(name, result)) for name, result in named])

    def _input(self, name: str, shape: Shape, dtype: torch.dtype) -> Tensor:
        spec = Spec.of(shape, numpy_type(dtype))
        refuse_unless(spec.problem() is None, str(spec.problem()))
        x = self.tensors.fake(shape, dtype)
        self.tensors.bind(x, self.builder.input(name, spec))
        return x

    def _output(self, name: str, result: Any) -> SSAValue:
        try:
            refuse_unless(isinstance(result, Tensor | int | float), "it is neither a tensor nor a number")
            return self.tensors.value(result if isinstance(result, Tensor) else torch.tensor(result))
        except IrcError as error:
            raise IrcError(f"output {name!r}: {_reason(error)}") from None

    def _layer(self, step: Step) -> str:
        """A module's path names its ops if it is one layer. Elsewhere the node's name tells them apart."""
        path, kind = step.module_path, step.module_class
        standard = kind.startswith("torch.nn.") and not kind.endswith("Attention")
        if path and path not in self.parents and (standard or self.steps_in[path] == 1):
            return path
        return f"{path}.{step.name}" if path else step.name

    def _run(self, graph: Graph, scope: dict[str, Any]) -> None:
        for step in graph.steps:
            args, kwargs = _resolve((list(step.args), dict(step.kwargs)), scope)
            result: Any = _LOST
            self.builder.layer = self._layer(step)
            try:
                if not any(x is _LOST for x in tree_leaves((args, kwargs))):
                    result = self._apply(step.target, args, kwargs)
                elif not step.target.startswith((*_HINTS, *_ON_NUMBERS, "operator.", "higher_order.")):
                    check_supported(_operator(step.target))
            except Exception as error:  # torch reports bad arguments with every kind of exception
                self.refusals[_cause(step, error)].append(step)
                result = self._stand_in(step.target, args, kwargs)
            _assign(step.results, result, scope)

    def _apply(self, target: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if target.startswith(_HINTS):
            return None
        if target == "operator.getitem":
            return args[0][args[1]]
        if target in _ON_NUMBERS:
            refuse_unless(all(isinstance(x, int | float) for x in args), "expected numbers")
            return _ON_NUMBERS[target](*args)
        if target == "higher_order.wrap_with_set_grad_enabled":
            return self._inline(args[1], args[2:])
        if target == "higher_order.wrap_with_autocast":
            refuse_unless(not args[2] or args[0] != "cpu", "autocast is not supported")
            return self._inline(args[4], args[5:])
        if target == "higher_order.cond":
            return self._choose(*args)
        return self.tracer.apply(_operator(target), args, kwargs)

    def _inline(self, graph: Graph, arguments: list[Any]) -> Any:
        scope = dict(zip(graph.parameters, arguments, strict=True))
        self._run(graph, scope)
        results = _resolve(graph.results, scope)
        return _LOST if any(x is _LOST for x in results) else results

    def _choose(self, condition: Any, if_true: Graph, if_false: Graph, arguments: list[Any]) -> Any:
        """Where the condition depends on the data, both branches are computed."""
        condition = tree_map_only(Tensor, self.tensors.current, condition)
        if is_known(condition):
            return self._inline(if_true if condition else if_false, arguments)
        layer = self.builder.layer
        first, second = self._inline(if_true, arguments), self._inline(if_false, arguments)
        if first is _LOST or second is _LOST:
            return _LOST
        self.builder.layer, pairs = layer, list(zip(first, second, strict=True))
        refuse_unless(all(x.shape == y.shape for x, y in pairs), "the branches give different shapes")
        with self.tracer:
            return [torch.where(condition.reshape(()).bool(), x, y) for x, y in pairs]

    def _stand_in(self, target: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Inputs in place of a refused step's results, so that later steps are still checked."""
        with suppress(Exception):
            fakes = tree_map_only(Tensor, lambda x: self.tensors.fake(x.shape, x.dtype), (args, kwargs))
            result = self.tracer.infer(_operator(target), *fakes)
            return tree_map_only(Tensor, lambda x: self._input("", tuple(x.shape), x.dtype), result)
        return _LOST

    def _report(self) -> str:
        total = sum(map(len, self.refusals.values()))
        lines = [f"{total} {'op' if total == 1 else 'ops'} cannot be compiled:"]
        for cause, steps in self.refusals.items():
            lines.append(f"  {cause}")
            for step in steps[:_MOST_LAYERS_NAMED]:
                line = user_line(step.stack_trace)
                lines.append(f"    layer {self._layer(step)!r}" + (f", at {line}" if line else ""))
            if len(steps) > _MOST_LAYERS_NAMED:
                lines.append(f"    and {len(steps) - _MOST_LAYERS_NAMED} more")
        return "\n".join(lines)


def _on_cpu(name: str, value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    refuse_unless(is_known(value) and not value.is_meta, f"the tensor {name} holds no data")
    refuse_unless(value.layout == torch.strided and not value.is_quantized, f"{name} is not a dense tensor")
    return value.detach().cpu()


def _operator(target: str) -> Any:
    """Only ATen's ops on tensors are ever run, and none that touches a file."""
    namespace, name, overload = (*target.split("."), "", "")[:3]
    op: Any = getattr(getattr(torch.ops.aten, name, None), overload, None) if namespace == "aten" else None
    on_tensors = type(op) is torch._ops.OpOverload and torch._C._dispatch_has_kernel(op._name)
    if not on_tensors or any(argument.name == "filename" for argument in op._schema.arguments):
        raise Unsupported(f"{namespace}.{name}")
    return op


def _resolve(tree: Any, scope: dict[str, Any]) -> Any:
    def look_up(ref: Ref) -> Any:
        refuse_unless(ref.name in scope, f"the graph uses {ref.name!r} before its definition")
        return scope[ref.name]

    return tree_map_only(Ref, look_up, tree)


def _assign(names: Any, result: Any, scope: dict[str, Any]) -> None:
    if isinstance(names, Ref):
        scope[names.name] = result
    elif isinstance(names, list) and names:
        parts = [result] * len(names) if result is _LOST else tree_leaves(result)
        refuse_unless(len(parts) == len(names), f"expected {len(names)} results of an op, found {len(parts)}")
        for name, part in zip(names, parts, strict=True):
            _assign(name, part, scope)


def _reason(error: Exception) -> str:
    return error.reason if isinstance(error, OpError) else first_line(error) or type(error).__name__


def _cause(step: Step, error: Exception) -> str:
    name = ".".join(step.target.split(".")[:2])
    if isinstance(error, Unsupported) and error.name == name:
        return f"{name} is not supported"
    return f"{name}: {_reason(error)}"
