"""What a command prints: text, or under `--json` one JSON object and nothing else.

A command calls `show(arguments, "arena  64 bytes", arena_bytes=64)` as often as it likes. Keys are
snake_case and end in their unit, and an emulated or modelled figure says so in its key.
"""

import dataclasses
import json
import math
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any

from irc_compiler.ir.support.errors import IrcError


def show(arguments: Namespace, text: str = "", /, **fields: object) -> None:
    """Prints the text, if there is any. Under `--json`, adds the fields to the object instead."""
    if arguments.json:
        arguments.json_fields.update(fields)
    elif text:
        print(text)


@contextmanager
def printing(arguments: Namespace) -> Iterator[None]:
    """Surrounds a command. If it fails, the object holds what was shown until then, and `error`."""
    if not arguments.json:
        yield
        return
    fields = arguments.json_fields = {}
    try:
        with redirect_stdout(sys.stderr):  # a plugin or a framework may print too
            yield
    except Exception as error:
        known = isinstance(error, IrcError)
        print(_json(fields | {"error": str(error) if known else f"{type(error).__name__}: {error}"}))
        raise
    print(_json(fields))


def _json(fields: Mapping[str, object]) -> str:
    return json.dumps(_plain(fields), indent=2, allow_nan=False)


def _plain(value: Any) -> object:
    """JSON has no NaN or infinity, so they become null."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "tolist"):  # a NumPy array or scalar
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value
