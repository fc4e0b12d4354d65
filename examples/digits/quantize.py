"""From a PyTorch model to C with 4-bit weights, run on a Cortex-M4 in QEMU.

Needs torch, scikit-learn, arm-none-eabi-gcc and qemu-system-arm.
"""

import digits
import torch

import irc_compiler as irc

(images, labels), (test_images, test_labels) = digits.load()
network = digits.train(images, labels)
with torch.no_grad():
    before = digits.accuracy(network(torch.tensor(test_images)).numpy(), test_labels)

quantized = irc.compile_torch_model(network, images[:256], weight_bits=4, target="cortex-m4")
print(quantized.report())
print("wrote", *quantized.export("build/digits", name="digits"))
print(f"float, in PyTorch:            {before:.1%}")
print(f"integers, on the emulated M4: {digits.accuracy(quantized(test_images), test_labels):.1%}")
