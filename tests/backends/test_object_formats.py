"""What Linux can check of the host code for Windows and macOS. test_windows.py runs the first under Wine."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from llvmlite import binding

from irc_compiler.backends.common.linking import Linking
from irc_compiler.backends.llvm import jit
from irc_compiler.backends.llvm.image import Image
from irc_compiler.backends.llvm.jit import JitProgram
from irc_compiler.backends.llvm.machine import compile_object
from irc_compiler.backends.llvm.runtime import Runtime
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.passes.codegen.targets.host.features import host_architecture
from support import int8_layers
from support.backends import assert_same, lower, random_arguments
from support.libm_program import KINDS, libm_case
from support.needs import need_tool

WINDOWS, MAC, INTEL_MAC = "x86_64-pc-windows-msvc", "arm64-apple-darwin23.0.0", "x86_64-apple-darwin23.0.0"
ENTRY_POINTS = {"model_init", "model_run", "model_input", "model_output"}
C_LIBRARY = {kind + suffix for kind in KINDS for suffix in ("", "f")} | {"memcpy", "memmove", "memset"}

pytestmark = pytest.mark.skipif(
    (sys.platform, host_architecture()) != ("linux", "x86_64"), reason="these run x86-64 code on Linux"
)


@pytest.fixture
def pretend(monkeypatch):
    """Makes LLVM compile, name symbols and link as it does on another system."""

    def be(triple):
        binding.initialize_all_targets()
        machine = binding.Target.from_triple(triple).create_target_machine()
        create = binding.create_lljit_compiler
        monkeypatch.setattr(binding, "get_process_triple", lambda: triple)
        monkeypatch.setattr(binding, "create_lljit_compiler", lambda **options: create(machine, **options))
        monkeypatch.setattr("platform.machine", lambda: triple.partition("-")[0])
        monkeypatch.setattr(jit, "runtime", cache(Runtime))

    return be


@pytest.fixture
def read(tmp_path):
    """The lines that one of LLVM's tools prints for an object, as lists of words."""

    def lines(code, tool, *flags):
        (path := tmp_path / "model.o").write_bytes(code)
        text = subprocess.check_output([need_tool(tool), *flags, path], text=True)
        return [line.split() for line in text.splitlines() if line.strip()]

    return lines


def convolution():
    return int8_layers.convolution((1, 23, 21, 16), 24, (3, 3), pads=(1, 1, 1, 1))


def test_windows_jit_code_reaches_any_address(pretend, read):
    programs = lower(convolution(), features="avx2+fma", threads=2), libm_case()[0]
    pretend(WINDOWS)
    for program in programs:
        lines = read(compile_object(program, embed_data=False), "llvm-objdump", "-r")
        found = {tuple(words[1:]) for words in lines if words[1].startswith("IMAGE_REL")}
        assert {kind for kind, target in found if target != ".text"} == {"IMAGE_REL_AMD64_ADDR64"}


def test_windows_object_needs_only_what_microsofts_libraries_export(pretend, read):
    pretend(WINDOWS)
    needed = {words[-1] for words in read(compile_object(libm_case()[0]), "llvm-nm", "--undefined-only")}
    assert needed - (C_LIBRARY - {"hypotf"}) == {"_hypotf", "_fltused"}


def test_mac_object_has_prefixed_names_and_usual_sections(pretend, read):
    pretend(MAC)
    code = compile_object(lower(convolution(), features="neon+dotprod"))
    defined = {words[-1] for words in read(code, "llvm-nm", "--defined-only", "--extern-only")}
    assert defined >= {f"_{name}" for name in ENTRY_POINTS}
    assert all(name.startswith("_model_") for name in defined)
    header, *lines = read(code, "llvm-objdump", "--section-headers")
    assert header[-2:] == ["mach-o", "arm64"]
    sections = {words[1] for words in lines if words[0].isdigit()}
    assert {"__text", "__const"} <= sections <= {"__text", "__const", "__literal8", "__literal16"}
    words = {
        word.rstrip(",") for line in read(code, "llvm-objdump", "-d", "--mattr=+dotprod") for word in line
    }
    assert any(word.startswith("sdot") for word in words)
    assert not words & {"x18", "w18"}  # Apple reserves it


def test_mac_object_needs_only_the_c_library(pretend, read):
    pretend(MAC)
    needed = {words[-1] for words in read(compile_object(libm_case("neon")[0]), "llvm-nm", "-u")}
    assert {"_expf", "_hypotf"} <= needed <= {f"_{name}" for name in (*C_LIBRARY, "bzero")}


@pytest.mark.parametrize("triple", [WINDOWS, MAC])
def test_section_names_are_refused_off_linux(pretend, triple):
    pretend(triple)
    with pytest.raises(IrcError, match="takes section names only on Linux"):
        compile_object(libm_case()[0], linking=Linking(weights_section=".weights"))


def test_jit_links_arm64_mach_o(pretend, monkeypatch, read):
    """The linker finds each prefixed symbol, and no branch has to reach the C library. Nothing is run."""
    pretend(MAC)
    monkeypatch.setattr("irc_compiler.backends.llvm.image.detected_features", lambda: {"neon", "dotprod"})
    threaded = Image.of(lower(convolution(), features="neon+dotprod", threads=2))
    assert threaded.splits and threaded.data
    for image in (threaded, Image.of(libm_case("neon")[0])):
        assert image.code.startswith(b"\xcf\xfa\xed\xfe\x0c\x00\x00\x01")  # 64-bit Mach-O, for arm64
        outside = {words[-1] for words in read(image.code, "llvm-nm", "--undefined-only")}
        kinds = {words[1] for words in read(image.code, "llvm-objdump", "-r") if words[-1] in outside}
        assert kinds == {"ARM64_RELOC_GOT_LOAD_PAGE21", "ARM64_RELOC_GOT_LOAD_PAGEOFF12"}
        assert JitProgram(image).entry_points.keys() >= {"init", "run"}


def test_jit_runs_mach_o(pretend):
    """On x86-64, macOS has Linux's calling convention, so its code runs here."""
    module, (program, operands, expected) = convolution(), libm_case()
    pretend(INTEL_MAC)
    inputs = random_arguments(module)
    assert_same(JitProgram(lower(module, threads=2), 2)(inputs), interpret(module, inputs))
    np.testing.assert_allclose(JitProgram(program)([operands])[0], expected, rtol=1e-6)


FRAGMENTED = """
import ctypes, mmap
import numpy as np
from irc_compiler.backends.llvm.image import Image
from irc_compiler.backends.llvm.jit import JitProgram
import irc_compiler as irc

image = Image.of(irc.compile(MODEL, cache=False)._program)
inputs = [np.ones(place.shape, place.dtype) for place in image.inputs]
loaded = [JitProgram(image)]
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p

def reserve(size):
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    return libc.mmap(None, ctypes.c_size_t(size), 0, flags, -1, ctypes.c_long(0))

for pages in range(1, 9):
    wall = reserve(5 << 30)
    while reserve(mmap.PAGESIZE) > wall:
        pass
    libc.munmap(ctypes.c_void_p(wall + (5 << 30) - pages * mmap.PAGESIZE), pages * mmap.PAGESIZE)
    loaded.append(JitProgram(image))
    print(np.array_equal(loaded[-1](inputs)[0], loaded[0](inputs)[0]))
"""


def test_jit_survives_a_fragmented_address_space(request):
    """The only free pages above 5 GiB of reserved space hold a part of the code, but not all of it."""
    model = request.config.rootpath / "examples/strokes/strokes.mlir"
    script = FRAGMENTED.replace("MODEL", repr(str(model)))
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True"] * 8
