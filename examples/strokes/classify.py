"""Compiles strokes.mlir for this machine and shows it four pictures."""

from pathlib import Path

import numpy as np

import irc_compiler as irc

DIRECTIONS = ["horizontal", "vertical", "falling", "rising"]

model = irc.compile(Path(__file__).with_name("strokes.mlir"))
(picture,), (answer,) = model.inputs, model.outputs
y, x = np.indices((8, 8))
for drawn, stroke in zip(DIRECTIONS, [y == 3, x == 5, x == y, x + y == 7], strict=True):
    pixels = np.where(stroke, 127, -128).reshape(picture.shape)
    shares = (model(pixels)[0].astype(int) - answer.zero_point) * answer.scale
    print(f"{drawn:10} stroke: {DIRECTIONS[shares.argmax()]} ({shares.max():.0%})")
