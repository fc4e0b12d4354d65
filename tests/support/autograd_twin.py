"""A graph restated in PyTorch, whose autograd is the reference for quantised gradients.

Every tensor takes the interpreter's value, and the gradient of the smooth function: a straight-through twin.
"""

import numpy as np

from irc_compiler.ir.core.function import main_function, outputs_of
from irc_compiler.ir.core.types import spec_of
from irc_compiler.ir.graph.base import Clamped, Literal
from irc_compiler.ir.graph.interpreter import interpret
from irc_compiler.ir.graph.state import State
from support.torch_checks import torch

functional = torch.nn.functional
_ON_IMAGES = ("conv2d", "depthwise_conv2d", "max_pool2d", "avg_pool2d")


def _real(stored, spec):
    if not spec.quant:
        return stored
    scales, zero_points = map(torch.tensor, spec.q.broadcast(spec.rank))
    return (stored - zero_points) * scales


def _windowed(name, op, x, w=None, bias=None):
    top, left, bottom, right = op.pads
    x, widths = x.permute(0, 3, 1, 2), (left, right, top, bottom)
    if name == "max_pool2d":
        padded = functional.pad(x, widths, value=-np.inf)
        return functional.max_pool2d(padded, op.window, op.strides, 0, op.dilations)
    if name == "avg_pool2d":
        ones = functional.pad(torch.ones_like(x), widths, value=float(op.count_pads))
        sums, counts = (
            functional.avg_pool2d(t, op.window, op.strides) for t in (functional.pad(x, widths), ones)
        )
        return sums / counts
    w, groups = (
        (w.permute(0, 3, 1, 2), op.groups) if name == "conv2d" else (w.permute(3, 0, 1, 2), x.shape[1])
    )
    return functional.conv2d(functional.pad(x, widths), w, bias, op.strides, 0, op.dilations, groups)


_SMOOTH = {
    "dense": lambda op, *operands: functional.linear(*operands),
    "add": lambda op, a, b: a + b,
    "sub": lambda op, a, b: a - b,
    "mul": lambda op, a, b: a * b,
    "mean": lambda op, x: x.mean(op.axes, op.keep_dims) if op.axes else x,
    "softmax": lambda op, x: (x * op.beta).softmax(-1),
    "logistic": lambda op, x: x.sigmoid(),
    "tanh": lambda op, x: x.tanh(),
    "hard_swish": lambda op, x: functional.hardswish(x),
    "leaky_relu": lambda op, x: functional.leaky_relu(x, op.alpha),
    "reshape": lambda op, x: x.reshape(op.output.shape),
    "transpose": lambda op, x: x.permute(op.permutation),
    "concat": lambda op, *operands: torch.cat(operands, op.axis),
    "pad": lambda op, x: functional.pad(x, np.array([op.before, op.after]).T[::-1].ravel().tolist()),
    "resize_nearest": lambda op, x: x[:, list(op.rows)][:, :, list(op.columns)],
    **dict.fromkeys(("quantize", "dequantize", "requantize", "clamp"), lambda op, x: x),
}
_SATURATING = ("mean", "quantize", "logistic", "tanh", "hard_swish", "leaky_relu")


def twin_gradients(module, inputs, label):
    """The squared error, and its gradient for each state's stored values.

    Also whether some result was so near a clamp's edge that fixed-point rounding could decide its side.
    """
    stored, main, states, doubtful = {}, main_function(module), {}, False
    interpret(module, inputs, lambda value, array: stored.update({value: torch.tensor(array.astype(float))}))
    real = {value: _real(stored[value], spec_of(value)) for value in main.args}
    for op in list(main.body.ops)[:-1]:
        name, spec = op.name.removeprefix("graph."), op.output
        if isinstance(op, State):
            states[op.key] = stored[op.result].requires_grad_()
        real[op.result] = exact = _real(stored[op.result], spec)
        operands = [real[operand] for operand in op.operands]
        if isinstance(op, Literal) or not any(operand.requires_grad for operand in operands):
            continue
        if hasattr(op, "weights") and len(operands) == 3 and op.weights.quant:
            operands[2] = stored[op.operands[2]] * torch.tensor(op.accumulator_scales())
        if name in _ON_IMAGES:
            smooth = _windowed(name, op, *operands).permute(0, 2, 3, 1)
        else:
            smooth = _SMOOTH[name](op, *operands)
        if spec.quant and (isinstance(op, Clamped) or name in _SATURATING):
            low, high = op.bounds if isinstance(op, Clamped) else spec.range
            beyond = (smooth / spec.q.scale + spec.zero_point - (low + high) / 2).abs() - (high - low + 1) / 2
            doubtful |= bool((beyond.abs() < 1e-5).any())
            smooth = smooth * (beyond <= 0)
        elif isinstance(op, Clamped):
            smooth = smooth.clamp(*op.bounds)
        real[op.result] = exact + (smooth - smooth.detach())
    loss = functional.mse_loss(real[outputs_of(main)[0]], torch.tensor(label.astype(float)))
    loss.backward()
    return loss.item(), {key: state.grad.numpy() for key, state in states.items()}, doubtful
