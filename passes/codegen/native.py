"""How a target gives a portable routine its own assembly.

The shared code describes the routine by an object, and asks for that object's native form:

    Routine("unpack_weights", parameters, self.portable, native_form(target, self))

A target that has one lists a writer under the object's class, in the table that `Target.assembly` names.
"""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from irc_compiler.passes.codegen.target import Target

NativeForm = Mapping[str, str]
"""A routine's `guard` and `assembly`. It is empty where the portable body is all there is."""
Writers = Mapping[type, Callable[[Any], NativeForm]]


def native_form(target: Target, description: object) -> NativeForm:
    writers: Writers = pkgutil.resolve_name(target.assembly) if target.assembly else {}
    write = writers.get(type(description))
    return write(description) if write else {}
