"""Printers and runners of the loop IR."""

from xdsl.dialects.builtin import ModuleOp

from irc_compiler.ir.loop.program import Program


def emit_text(module: ModuleOp, form: str) -> str:
    """A lowered module as one text: LLVM IR, or C with its header inside."""
    from irc_compiler.backends.c import emit_single_file
    from irc_compiler.backends.llvm.module import emit_llvm

    return (emit_llvm if form == "llvm" else emit_single_file)(Program.of(module))
