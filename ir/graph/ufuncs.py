"""What NumPy programs need beyond the other ops. A float16 is held as the float32 of the same value."""

import numpy as np

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.properties import Flag, Text
from irc_compiler.ir.core.types import Array
from irc_compiler.ir.graph.base import Elementwise


class RoundToHalf(Elementwise):
    """The nearest float16, in the operand's own type."""

    name = "graph.round_to_half"

    def check_types(self) -> None:
        super().check_types()
        require(self.input.is_float, "expected a float type")

    def evaluate(self, *operands: Array) -> Array:
        return operands[0].astype(np.float16)


class Ufunc(Elementwise):
    """Whatever NumPy's `function` gives. With `half`, float operands are passed to it as float16.

    It has no kernel: `fuse-tables` absorbs it, or else `expand-ufuncs` spells it in other ops.
    """

    name = "graph.ufunc"
    arity = (1, 2)
    function = Text()
    half = Flag(False)

    def check_types(self) -> None:
        ufunc = vars(np).get(self.function)
        known = isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and ufunc.signature is None
        require(known, f"NumPy has no elementwise ufunc {self.function!r} with one result")
        require(not any(spec.quant for spec in (*self.inputs, self.output)), "expected plain types")
        try:
            with np.errstate(all="ignore"):
                found = self.evaluate(*(np.ones(1, spec.dtype) for spec in self.inputs)).dtype
        except TypeError:
            found = None
        held = np.dtype(np.float32) if found == np.float16 else found
        require(held is not None and held == self.output.dtype, f"{self.function} has no loop of these types")

    def evaluate(self, *operands: Array) -> Array:
        given = (x.astype(np.float16) if self.half and x.dtype.kind == "f" else x for x in operands)
        return np.asarray(getattr(np, self.function)(*given))
