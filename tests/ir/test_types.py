import numpy as np

from irc_compiler.ir.core.types import Quant, Spec


def test_a_quantised_element_differs_from_its_plain_storage():
    plain, quantized = Spec.of([2], np.int8), Spec.of([2], Quant.per_tensor(0.5))
    assert plain.dtype == quantized.dtype
    assert plain.element != quantized.element
    assert quantized.element != plain.element
