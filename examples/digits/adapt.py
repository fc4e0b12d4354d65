"""A quantised model meets data that it was not trained for, and relearns on a Cortex-M4 in QEMU.

Needs torch, scikit-learn, arm-none-eabi-gcc and qemu-system-arm.
"""

import copy

import digits
import numpy as np
import torch

import irc_compiler as irc

EPOCHS, LEARNING_RATE = 3, 0.004


def shifted(images):
    """As a sensor that was mounted a quarter turn round would see them."""
    return np.ascontiguousarray(np.rot90(images, axes=(2, 3)))


def fine_tune_in_float(network, images, labels):
    """The same parameters, samples and steps in PyTorch, for comparison."""
    network = copy.deepcopy(network)
    classifier = network[-1]
    # Batch norm is folded into the convolution before it, so its shift is that layer's bias.
    optimizer = torch.optim.SGD([network[4].bias, classifier.weight, classifier.bias], LEARNING_RATE)
    for image, label in zip(torch.tensor(images), torch.tensor(labels), strict=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(image[None]), label[None]).backward()
        optimizer.step()
    return lambda batch: network(torch.tensor(batch)).detach().numpy()


(images, labels), (test_images, test_labels) = digits.load()
network = digits.train(images, labels)
quantized = irc.compile_torch_model(network, images[:256])
trainer = irc.compile_trainer(
    quantized, "bias:2,weights:-1", target="cortex-m4", loss="cross-entropy", learning_rate=LEARNING_RATE
)
print(f"the training step needs an arena of {trainer.arena_bytes:,} bytes")


def show(title, predict, batch):
    print(f"{title:42}{digits.accuracy(predict(batch), test_labels):.1%}")


show("int8, on the original data:", quantized, test_images)
show("int8, on the shifted data:", quantized, shifted(test_images))
stream = np.concatenate([shifted(images)] * EPOCHS), np.tile(labels, EPOCHS)
trainer.step(*stream)
show("after training on the emulated M4:", trainer.predict, shifted(test_images))
show("after the same training in float PyTorch:", fine_tune_in_float(network, *stream), shifted(test_images))
