"""From LLVM text to machine code for this host, or for the architecture that a program's features imply."""

from typing import Any

from llvmlite import binding

from irc_compiler.backends.llvm.module import emit_llvm
from irc_compiler.ir.loop.program import Program
from irc_compiler.ir.progress import activity
from irc_compiler.ir.targets import architecture_of, host_architecture


@activity("Making machine code with LLVM")
def compile_object(program: Program, name: str = "model", *, embed_data: bool = True) -> bytes:
    """A position-independent object file that needs no CPU feature beyond those the program names."""
    triple = _prepare_triple(architecture_of(program.model.features.split("+")))
    machine = binding.Target.from_triple(triple).create_target_machine(opt=2, reloc="pic", codemodel="small")
    with binding.create_context() as context:  # LLVM's shared context would keep every model's constants
        text = emit_llvm(program, name, embed_data=embed_data)
        with binding.parse_assembly(text, context) as module:
            module.triple, module.data_layout = triple, str(machine.target_data)
            module.verify()
            _optimize(module, machine)
            return bytes(machine.emit_object(module))


def _prepare_triple(architecture: str) -> str:
    """Objects for another architecture are for Linux."""
    if architecture == host_architecture():
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        return str(binding.get_process_triple())
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return f"{architecture}-unknown-linux-gnu"


def _optimize(module: Any, machine: Any) -> None:
    # Kernels arrive tiled and vectorised, so LLVM's own vectorisers would only cost time.
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = False
    builder = binding.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
