"""The `c` target builds for 32-bit RISC-V, and computes there what it computes here."""

import struct

import pytest

from irc_compiler.backends.c import emit_c, emit_header
from irc_compiler.backends.runner import run_c
from irc_compiler.backends.runner.run import _request
from irc_compiler.backends.runner.tools import HARNESS
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.text import parse_module
from support import float_layers
from support.backends import STRICT, assert_same, from_tflite, lower, random_arguments
from support.c_programs import STROKES, tool
from support.needs import need_tool
from support.random_models import random_model

# Debian's C library for RISC-V takes a gigabyte. Newlib's headers suit any machine, and this is the rest.
PLATFORM = r"""
#include <stddef.h>
#include "model.h"
int run_all(void);
enum { OPENAT = 56, READ = 63, WRITE = 64, EXIT = 93, HERE = -100, WRITE_ONLY = 1, GUARD = 256 };
static long linux_call(long number, long first, long second, long third) {
  register long a0 __asm__("a0") = first, a1 __asm__("a1") = second, a2 __asm__("a2") = third;
  register long a7 __asm__("a7") = number;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
  return a0;
}
static long inputs, outputs;
static uint8_t memory[MODEL_ARENA_BYTES + 2 * GUARD] __attribute__((aligned(16)));
uint8_t *platform_arena(uint32_t *guard) { *guard = GUARD; return memory + GUARD; }
int platform_read(void *data, long bytes) { return linux_call(READ, inputs, (long)data, bytes) == bytes; }
int platform_write(void *data, long bytes) { return linux_call(WRITE, outputs, (long)data, bytes) == bytes; }
void platform_run(void (*entry)(void *), void *arena) { entry(arena); }
void *memset(char *to, int value, size_t size) { while (size--) to[size] = value; return to; }
void *memmove(char *to, const char *from, size_t size) {
  for (size_t i = 0; i < size; i++) { size_t at = to < from ? i : size - 1 - i; to[at] = from[at]; }
  return to;
}
void *memcpy(char *to, const char *from, size_t size) { return memmove(to, from, size); }
void _start(void) {
  inputs = linux_call(OPENAT, HERE, (long)"inputs.bin", 0);
  outputs = linux_call(OPENAT, HERE, (long)"outputs.bin", WRITE_ONLY);
  linux_call(EXIT, run_all(), 0, 0);
}
"""


def run_on_risc_v(program, inputs, folder):
    """The bytes of all outputs."""
    need_tool("arm-none-eabi-gcc")  # newlib comes with it
    (folder / "model.h").write_text(emit_header(program))
    (folder / "model.c").write_text(emit_c(program))
    (folder / "platform.c").write_text(PLATFORM)
    (folder / "inputs.bin").write_bytes(struct.pack("<4If", 1, 0, 0, 0, 0) + _request(program, [inputs], b""))
    (folder / "outputs.bin").touch()
    gcc = ["riscv64-unknown-elf-gcc", "-march=rv32imac", "-mabi=ilp32", "-isystem", "/usr/include/newlib"]
    tool(*gcc, *STRICT, "-O2", "-c", "model.c", cwd=folder)
    sources = ["platform.c", HARNESS / "harness.c", "model.o"]
    tool(*gcc, "-I.", "-ffreestanding", "-nostdlib", "-Wl,--no-relax", *sources, "-lgcc", cwd=folder)
    tool("qemu-riscv32", "a.out", cwd=folder)
    return (folder / "outputs.bin").read_bytes().removesuffix(bytes(4))  # the status


@pytest.mark.parametrize("seed", [None, 0, 1])
def test_int8_is_exact(tmp_path, seed):
    module = parse_module(STROKES.read_text()) if seed is None else from_tflite(random_model(seed))
    inputs = random_arguments(module)
    expected = b"".join(output.tobytes() for output in interpret(module, inputs))
    assert run_on_risc_v(lower(module, "c"), inputs, tmp_path) == expected


def test_soft_floats_have_the_bits_of_this_machine(tmp_path):
    shape = (1, 6, 6, 5)
    layers = [
        float_layers.convolution(shape, 7),
        float_layers.depthwise(shape),
        float_layers.dense((2, 19), 9),
    ]
    module = float_layers.model_of(layers)
    program, inputs = lower(module, "c"), random_arguments(module)
    (here,) = run_c(program, [inputs], compiler=need_tool("gcc")).outputs
    assert_same(here, interpret(module, inputs), 1e-5)
    assert run_on_risc_v(program, inputs, tmp_path) == b"".join(output.tobytes() for output in here)
