"""The `curves` dialect."""

from typing import ClassVar

from xdsl.dialects.builtin import DenseArrayBase, TensorType, f32
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, VarConstraint, irdl_op_definition, operand_def, prop_def, result_def
from xdsl.utils.exceptions import VerifyException


@irdl_op_definition
class Polynomial(IRDLOperation):
    """c0 + c1 x + c2 x^2 + ... of each element.

    %y = curves.polynomial %x [1.0, 0.5, 0.25] : tensor<4xf32>
    """

    name = "curves.polynomial"

    T: ClassVar = VarConstraint("T", TensorType.constr(f32))

    input = operand_def(T)
    coefficients = prop_def(DenseArrayBase.constr(f32))
    result = result_def(T)

    assembly_format = "$input $coefficients attr-dict `:` type($result)"

    def verify_(self) -> None:
        if len(self.coefficients) < 2:
            raise VerifyException("needs at least two coefficients")


CURVES = Dialect("curves", [Polynomial])
