"""From a lowered model to files. Every `export` method and `irc compile` end here."""

import os
from pathlib import Path
from typing import TypedDict

from xdsl.dialects.builtin import ModuleOp

from irc_compiler.backends.c import emit_c, emit_header
from irc_compiler.backends.c.cmake import check_cmake, emit_cmake
from irc_compiler.backends.c.header import InputBounds, check_name
from irc_compiler.backends.linking import DEFAULT_LINKING, Linking
from irc_compiler.ir.files import write_files
from irc_compiler.ir.loop.program import Program


class ExportOptions(TypedDict, total=False):
    """The keywords of every `export` method."""

    cmake: bool
    """Also write CMakeLists.txt and NAME.irc.cmake, which define the library target NAME."""
    self_test: bool
    """Also write NAME_self_test.h and NAME_self_test.c."""
    weights_section: str | None
    """The linker section for the constants."""
    code_section: str | None
    """The linker section for the code."""


def check_export(folder: str | os.PathLike[str], name: str, options: ExportOptions) -> Linking:
    """Refuses what it can without a model, so that a command can do so before it compiles."""
    for unknown in options.keys() - ExportOptions.__annotations__.keys():
        known = ", ".join(ExportOptions.__annotations__)
        raise TypeError(f"export() got an unexpected keyword argument {unknown!r}; the options are {known}")
    check_name(name)
    if options.get("cmake"):
        check_cmake(Path(folder), name)
    return Linking(
        options.get("weights_section"), options.get("code_section"), options.get("self_test", False)
    )


def generated_files(
    program: Program, name: str, linking: Linking = DEFAULT_LINKING, input_bounds: InputBounds | None = None
) -> dict[str, str | bytes]:
    """The header and the code, by file name."""
    files: dict[str, str | bytes] = {f"{name}.h": emit_header(program, name, input_bounds)}
    if program.target.backend == "c":
        return files | {f"{name}.c": emit_c(program, name, linking)}

    from irc_compiler.backends.llvm.machine import compile_object
    from irc_compiler.backends.llvm.module import emit_llvm

    files[f"{name}.ll"] = emit_llvm(program, name, linking=linking)
    return files | {f"{name}.o": compile_object(program, name, linking=linking)}


def export_model(
    program: Program,
    graph: ModuleOp | None,
    input_bounds: InputBounds,
    folder: str | os.PathLike[str],
    name: str,
    options: ExportOptions,
) -> list[Path]:
    files = generated_files(program, name, check_export(folder, name, options), input_bounds)
    if options.get("self_test"):
        from irc_compiler.api.known_answers import known_answers
        from irc_compiler.backends.c.self_test import emit_self_test

        files |= emit_self_test(program, name, known_answers(program, graph, input_bounds))
    if options.get("cmake"):
        files |= emit_cmake(name, [file for file in files if file.endswith((".c", ".o"))])
    placed = {Path(folder, file): content for file, content in files.items()}
    write_files(placed)
    return list(placed)
