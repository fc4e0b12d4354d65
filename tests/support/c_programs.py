"""Builds and runs small C programs around exported models."""

import subprocess
from pathlib import Path

from support.backends import STRICT
from support.needs import need_tool

ROOT = Path(__file__).parents[2]
STROKES = ROOT / "examples/strokes/strokes.mlir"
STRICTER = [*STRICT, "-Wconversion", "-Wshadow", "-Wdouble-promotion"]

_SELF_TEST_MAIN = """
#include <stdio.h>
#include <string.h>
#include "model_self_test.h"
static unsigned char arena[MODEL_ARENA_BYTES] __attribute__((aligned(MODEL_ARENA_ALIGNMENT)));
int main(void) {
  model_self_test_failure f;
  memset(arena, 0x5A, sizeof arena);
  int status = model_self_test(arena, &f);
  printf("%d %d %d %u %u %lld %lld %.9g %.9g %.9g", status, f.run, f.index, f.first_element, f.element_count,
         (long long)f.expected, (long long)f.found, f.expected_float, f.found_float, f.tolerance);
  if ((int)model_self_test(arena, NULL) != status) return 1;
  return model_self_test(arena + 1, &f) != MODEL_SELF_TEST_BAD_ARENA;
}
"""
_FIELDS = "status run index first_element element_count expected found expected_float found_float tolerance"


def tool(name, *arguments, cwd):
    """What it prints. It must succeed."""
    command = [need_tool(str(name)), *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-3000:]
    return done.stdout


def run_self_test(folder, compiler="gcc"):
    """The status and the failure's members, by name."""
    (folder / "main.c").write_text(_SELF_TEST_MAIN)
    code = "model.c" if (folder / "model.c").exists() else "model.o"
    tool(compiler, *STRICTER, "-c", "model_self_test.c", cwd=folder)
    tool(compiler, "main.c", "model_self_test.o", code, "-lm", "-o", "main", cwd=folder)
    return dict(zip(_FIELDS.split(), map(float, tool(folder / "main", cwd=folder).split()), strict=True))
