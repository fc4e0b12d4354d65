"""The header's helpers give the bytes that the model's own conversions give."""

import numpy as np
import pytest

import irc_compiler as irc
from irc_compiler.ir.text import parse_module
from support.c_programs import STRICTER, tool

ELEMENTS = 2000
MAIN = """
#include <stdio.h>
#include "model.h"
int main(void) {
  FILE *in = fopen("reals", "rb"), *stored = fopen("stored", "wb"), *back = fopen("back", "wb");
  for (float real; fread(&real, sizeof real, 1, in);) {
    const MODEL_INPUT0_TYPE value = model_quantize_input0(real);
    const float again = model_dequantize_output0(value);
    fwrite(&value, sizeof value, 1, stored);
    fwrite(&again, sizeof again, 1, back);
  }
  return fclose(in) || fclose(stored) || fclose(back);
}
"""
SANITIZER = ["-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def awkward_reals(scale, zero_point, low, high):
    """Halves and their neighbours, at both ends of the range and around zero, and what is no number."""
    halves = np.concatenate([np.arange(-70, 70) / 2 + at for at in (0, low - zero_point, high - zero_point)])
    near = (halves * scale).astype(np.float32)
    special = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 3e38, -3e38, 1e-45]
    reals = np.concatenate([special, near, *(np.nextafter(near, np.float32(to)) for to in (np.inf, -np.inf))])
    others = np.random.default_rng(0).uniform(low - zero_point, high - zero_point, ELEMENTS - reals.size)
    return np.concatenate([reals, others * scale]).astype(np.float32)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "storage, scale, zero_point, low, high, rounding, compiler",
    [
        ("i8", 0.0235, -7, -128, 127, "tflite", "gcc"),
        ("i8", 0.25, 3, -128, 127, "half_even", "clang++"),
        ("u8", 0.5, 0, 0, 255, "half_even", "g++"),
        ("i4", 0.125, -1, -8, 7, "tflite", "clang"),
        ("i8<-127:127>", 0.3, 0, -127, 127, "half_away", "gcc"),
        ("i16", 3.1e-5, 0, -32768, 32767, "tflite", "g++"),
        ("i32", 0.5, 77, -(2**31), 2**31 - 1, "tflite", "gcc"),
    ],
)
@pytest.mark.parametrize("level", ["-O0", "-Ofast"])
def test_helpers_match_the_model(tmp_path, level, storage, scale, zero_point, low, high, rounding, compiler):
    floats, quantized = (f"tensor<{ELEMENTS}x{element}>" for element in ("f32", "!q"))
    module = parse_module(f"""
    !q = !quant.uniform<{storage}:f32, {scale}:{zero_point}>
    func.func @main(%x: {floats}) -> ({floats}, {quantized}) {{
      %q = graph.quantize %x {{rounding = {rounding}}} : {quantized}
      %y = graph.dequantize %q : {floats}
      func.return %y, %q : {floats}, {quantized}
    }}""")
    (reals := awkward_reals(scale, zero_point, low, high)).tofile(tmp_path / "reals")
    back, stored = irc.compile(module)(reals)
    assert (stored.min(), stored.max(), stored[0]) == (low, high, low)

    irc.compile(module, target="c", quantized_io=True).export(tmp_path)
    (tmp_path / "main.c").write_text(MAIN)
    flags = [*STRICTER[1:], "-xc++", "-std=c++11"] if "++" in compiler else STRICTER
    tool(compiler, *flags, *SANITIZER * (compiler == "gcc"), level, "main.c", "-o", "main", cwd=tmp_path)
    tool(tmp_path / "main", cwd=tmp_path)
    assert (tmp_path / "stored").read_bytes() == stored.tobytes()
    assert (tmp_path / "back").read_bytes() == back.tobytes()
    if rounding == "tflite":
        in_python = irc.QuantizedModule(module).quantize_input(reals[np.abs(reals) < 1e30])
        assert np.array_equal(in_python, stored[np.abs(reals) < 1e30])
