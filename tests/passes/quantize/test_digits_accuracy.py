"""One training of the digits network, in real integers. benchmarks/digits_accuracy.py averages three."""

import pytest

import irc_compiler as irc
from support import digits


@pytest.mark.slow
@pytest.mark.parametrize("capabilities", ["tflite-int8", "imx500"])
@pytest.mark.parametrize(("weight_bits", "most_loss"), [(8, 0.4), (4, 1.1), (2, 6.0)])
def test_accuracy_stays_near_float(weight_bits, most_loss, capabilities):
    model, (_, calibration, test) = digits.train(0), digits.load()
    exact = test.accuracy(model(digits.torch.from_numpy(test.images)))
    quantized = irc.compile_torch_model(
        model, calibration.images, weight_bits=weight_bits, capabilities=capabilities
    )
    assert exact > 98
    assert test.accuracy(quantized(test.images)) >= exact - most_loss
