"""Our passes, model readers and exporters in the shapes that `xdsl-opt` asks for."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any, ClassVar, Self

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, BytesAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, ArgSpecConvertible, ParameterListType
from xdsl.utils.exceptions import PassFailedException
from xdsl.utils.frontend import Frontend
from xdsl.utils.target import Target

from irc_compiler.backends.exporters import OF_LOWERED_MODULES
from irc_compiler.frontends.common.options import ReadOptions
from irc_compiler.ir.core.op import Op
from irc_compiler.ir.core.properties import text_of
from irc_compiler.ir.core.verify import verify_module
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.support.plugins import by_name
from irc_compiler.ir.text import check_version
from irc_compiler.passes.manager import PassManager, Registry, values
from irc_compiler.passes.manager.options import options_of, read_options
from irc_compiler.passes.manager.syntax import parse_elements


class Failure(SystemExit, PassFailedException):
    """To xdsl this is a diagnostic. `xdsl-opt` does not catch those, so it also exits with no traceback."""


@contextmanager
def _reported(name: str) -> Iterator[None]:
    try:
        yield
    except IrcError as error:
        raise Failure(f"{name}: error: {error}") from error


class _Adapter(ArgSpecConvertible):
    """Mixed into a pass or an exporter, whose fields it thus shares."""

    adapted: ClassVar[type[Any]]

    @classmethod
    def from_spec(cls, spec: ArgSpec) -> Self:
        """xdsl types a value by its looks, and would refuse `rate=1`, `budget=none` and `share=0`."""
        annotations = {option.field: option.annotation for option in options_of(cls.adapted)}
        settings = [
            _setting(key, given, annotations.get(key.replace("-", "_")))
            for key, given in spec.parameters.items()
        ]
        with _reported(cls.name):
            (element,) = parse_elements(f"{cls.name}{{{' '.join(settings)}}}")
            return cls(**read_options(cls.adapted, element))

    def original(self) -> Any:
        fields = [option.field for option in options_of(self.adapted)]
        return self.adapted(**{field: getattr(self, field) for field in fields})


def _setting(key: str, given: ParameterListType, annotation: Any) -> str:
    if not given:  # a lone key is xdsl's spelling of None
        return f"{key}=none" if values.takes_none(annotation) else key
    return f"{key}={','.join('none' if item == 'none' else values.format_value(item) for item in given)}"


class _Pass(_Adapter, ModulePass):
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with _reported(self.name):
            _admit(op)
            PassManager([self.original()]).run(op, ctx)


class _Target(_Adapter, Target):
    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        with _reported(self.name):
            _admit(module)
            output.write(self.original().export(module).rstrip("\n") + "\n")


class _Frontend(Frontend):
    reader: ClassVar[str]

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        with _reported(self.name):
            if not (data := input.read()):
                raise IrcError(f"{input_name} is empty")
            reader = importlib.import_module(f"irc_compiler.frontends.{self.reader}")
            module: ModuleOp = reader.read(data, Path(input_name), ReadOptions())
            verify_module(module)
            return module


def _admit(module: ModuleOp) -> None:
    """Do for a module from xdsl's parser what our own reader and verifier would have done."""
    check_version(module)
    for op in module.walk():
        if isinstance(op, Op | FuncOp):
            for stored in (op.attributes, op.properties):
                stored.update({name: _with_text(value) for name, value in stored.items()})
    verify_module(module)


def _with_text(stored: Attribute) -> Attribute:
    """xdsl reads a string that is not ASCII as bytes."""
    match stored:
        case BytesAttr() if (text := text_of(stored)) is not None:
            return StringAttr(text)
        case ArrayAttr():
            return ArrayAttr(map(_with_text, stored.data))
        case DictionaryAttr():
            return DictionaryAttr({name: _with_text(value) for name, value in stored.data.items()})
    return stored


def _mixed(adapter: type[_Adapter], adapted: type[Any], name: str) -> Any:
    members = {"name": name, "adapted": adapted, "__doc__": adapted.__doc__}
    return dataclass(frozen=True)(type(adapted.__name__, (adapter, adapted), members))


@cache
def as_pass(ours: str, name: str) -> Any:
    with _reported(name):
        return _mixed(_Pass, Registry.default()[ours], name)


@cache
def as_target(ours: str, name: str) -> Any:
    return _mixed(_Target, by_name(OF_LOWERED_MODULES)[ours], name)


@cache
def as_frontend(ours: str, name: str) -> Any:
    return type(f"{ours.title()}Frontend", (_Frontend,), {"name": name, "reader": ours})
