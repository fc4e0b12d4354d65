"""Evaluates an exported program in plain integers, and fails if any value overflows its type."""

import ast
import re

import numpy as np


def _shape(type_):
    return tuple(map(int, re.findall(r"(\d+)x", type_)))


def _limits(type_):
    found = re.search(r"(esint|eint)<(\d+)>|\bi(\d+)|xi(\d+)|index", type_)
    bits = int(found[2] or found[3] or found[4] or 64)
    return (0, 2**bits - 1) if found[1] == "eint" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def _width(type_):
    return int(re.search(r"int<(\d+)>", type_)[1])


def _convolve(x, w, strides, dilations, group):
    spans = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    parts = zip(np.split(windows, group, 1), np.split(w, group), strict=True)
    return np.concatenate([np.einsum("ncyxij,ocij->noyx", *part) for part in parts], 1)


OPS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "matmul": np.matmul,
    "conv2d": _convolve,
    "sum": lambda x, axes, keep_dims: x.sum(tuple(axes), keepdims=keep_dims),
    "concat": lambda *parts, axis: np.concatenate(parts, axis),
    "transpose": lambda x, axes: x.transpose(axes),
    "fancy_index": lambda x, places: x[places],
    "to_unsigned": lambda x: x,
    "apply_lookup_table": lambda x, table: table[x],
    "apply_mapped_lookup_table": lambda x, tables, choice: tables[choice, x],
}


def _result(line, operands, types, result_type):
    if found := re.match(r"arith.constant (?:dense<(.*)>|(\d+)) :", line):
        return np.broadcast_to(ast.literal_eval(found[1] or found[2]), _shape(result_type))
    if line.startswith("tensor.extract"):
        return operands[0][operands[1]]
    if line.startswith("tensor."):
        return np.reshape(operands, _shape(result_type))
    kind = re.sub(r"(_e?int)+$", "", re.match(r'"FHE\w*\.(\w+)"', line)[1])
    if kind == "zero_tensor":
        return np.zeros(_shape(result_type), np.int64)
    if kind == "reinterpret_precision":
        dropped = _width(types[0]) - _width(result_type)
        assert not (operands[0] % 2**dropped).any(), line
        return operands[0] >> dropped
    if "lookup" in kind:
        assert operands[1].shape[-1] == 2 ** _width(types[0]), line
    else:
        assert {_width(type_) for type_ in types if "FHE" in type_} == {_width(result_type)}, line
    for operand, type_ in zip(operands, types, strict=True):
        assert "FHE" in type_ or operand.min() > _limits(type_)[0], (
            f"Concrete mishandles the lowest in {line}"
        )
    attributes = re.findall(r"(\w+) = (?:dense<)?(\[.*?\]|\w+)", line)
    return OPS[kind](*operands, **{name: ast.literal_eval(text.title()) for name, text in attributes})


def evaluate_text(text, inputs):
    values, types = {}, {}

    def define(name, type_, array):
        low, high = _limits(type_)
        assert low <= array.min() and array.max() <= high, f"{name} overflows {type_}"
        values[name], types[name] = array, type_

    signature = re.search(r"@main\((.*)\) ->", text)[1]
    for (name, type_), array in zip(re.findall(r"(%\w+): ([^,]+)", signature), inputs, strict=True):
        define(name, type_, np.asarray(array, np.int64))
    for name, line in re.findall(r"^ +(%\d+) = (.*)$", text, re.MULTILINE):
        used, type_ = re.findall(r"%\w+", line), line.split()[-1]
        array = np.asarray(_result(line, [values[x] for x in used], [types[x] for x in used], type_))
        assert array.shape == _shape(type_) or line.startswith("tensor.extract"), line
        define(name, type_, array)
    return [values[name] for name in re.findall(r"%\w+", re.search(r"^ +return .*", text, re.MULTILINE)[0])]
