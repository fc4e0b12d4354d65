"""What this package adds to irc. The entry point in pyproject.toml names PLUGIN."""

from pathlib import Path

from irc_compiler.embed import Chip, Plugin

from .dialect import CURVES
from .passes import CheckCurves, LowerCurves

PLUGIN = Plugin(
    name="curves",
    dialects=[CURVES],
    passes=[CheckCurves, LowerCurves],
    targets=[
        Chip(
            "curves-m4",
            "cortex-m4",
            ram_bytes=16 << 10,
            flash_bytes=128 << 10,
            passes=[CheckCurves(), LowerCurves()],
        )
    ],
    capabilities={"curves-int8": Path(__file__).with_name("curves-int8.toml")},
)
