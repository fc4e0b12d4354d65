"""Holds the interpreter to the reference, layer by layer."""

import numpy as np

from irc_compiler.frontends.tflite.importer import import_model
from irc_compiler.frontends.tflite.reader import read_model
from irc_compiler.ir.core.verify import verify_module
from irc_compiler.ir.graph.interpreter import interpret
from support.reference import random_inputs, tflm_tensors


def assert_interpreter_is_exact(model_bytes, inputs=None, seed=0):
    """Compare every operator's result, naming the first that differs. Returns the outputs."""
    inputs = random_inputs(model_bytes, seed) if inputs is None else inputs
    model = read_model(model_bytes)
    imported, ours = import_model(model), {}
    verify_module(imported.module)
    outputs = interpret(imported.module, inputs, ours.__setitem__)
    kinds = {operator.outputs[0]: operator.kind for operator in model.operators}
    for index, expected in tflm_tensors(model_bytes, inputs).items():
        tensor = model.tensors[index]
        if index in imported.values or tensor.type != "int32":  # shapes are folded away
            found, where = ours[imported.values[index]], f"{kinds[tensor]} {tensor.name!r}"
            np.testing.assert_array_equal(found, expected, where, strict=True)
    return outputs
