"""Writes a circuit as MLIR."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from irc_compiler.fhe.circuit import Circuit, Encoding, Port, clear_bits
from irc_compiler.fhe.noise import understated_noise
from irc_compiler.fhe.wires import Attributes, Wire
from irc_compiler.ir.core.types import Array, Shape


@dataclass(frozen=True)
class _Result:
    """A value in the text."""

    name: str
    shape: Shape
    element: Encoding | str

    @property
    def type(self) -> str:
        return _type(self.shape, self.element)


def _type(shape: Shape, element: object) -> str:
    return f"tensor<{'x'.join(map(str, (*shape, element)))}>" if shape else str(element)


def _dense(array: Array) -> str:
    whole = array.astype(np.int64)
    return f"dense<{whole.flat[0] if (whole == whole.flat[0]).all() else whole.tolist()}>"


def _attributes(kind: str, attributes: Attributes) -> str:
    def spelt(value: int | bool | Sequence[int]) -> str:
        if isinstance(value, int):
            return str(value).lower()
        return f"dense<{list(value)}> : tensor<{len(value)}xi64>" if kind == "conv2d" else str(list(value))

    return f" {{{', '.join(f'{k} = {spelt(v)}' for k, v in attributes.items())}}}" if attributes else ""


def _tables(x: Wire, entries: Array, bits: int) -> tuple[Array, Array]:
    """The distinct tables, in two's-complement order, and which of them each element takes."""
    rows, count = entries.reshape(len(entries), -1), 1 << bits
    steps = np.minimum(np.arange(len(rows))[:, None], (x.high - x.low).ravel()).astype(np.int64)
    rows, slots = np.take_along_axis(rows, steps, 0), (x.low.ravel().astype(np.int64) + steps) % count
    # Entries that cannot be reached repeat one that can, so that every entry fits the result's width.
    shared = np.full(count, rows[0, 0])
    shared[slots] = rows
    if (shared[slots] == rows).all():
        return shared[None], np.zeros(x.shape)
    each = np.repeat(rows[:1], count, 0)
    np.put_along_axis(each, slots, rows, 0)
    tables, choice = np.unique(each.T, axis=0, return_inverse=True)
    return tables, choice.reshape(x.shape)


class _Printer:
    def __init__(self, circuit: Circuit) -> None:
        self.encodings, self.understated = circuit.encodings, understated_noise(circuit.wires)
        self.results: dict[Wire, _Result] = {}
        self.lines: list[str] = []

    def element(self, wire: Wire) -> Encoding | str:
        return self.encodings[wire] if wire.encrypted else f"i{clear_bits(wire)}"

    def line(self, text: str, shape: Shape, element: Encoding | str) -> _Result:
        """The result's type is appended to `text`."""
        result = _Result(f"%{len(self.lines)}", shape, element)
        self.lines.append(f"{result.name} = {text}{result.type}")
        return result

    def op(
        self,
        kind: str,
        operands: Sequence[_Result],
        shape: Shape,
        element: Encoding | str,
        attributes: str = "",
    ) -> _Result:
        names, types = ", ".join(x.name for x in operands), ", ".join(x.type for x in operands)
        return self.line(f'"{kind}"({names}){attributes} : ({types}) -> ', shape, element)

    def constant(self, array: Array, element: str) -> _Result:
        return self.line(f"arith.constant {_dense(array)} : ", array.shape, element)

    def argument(self, index: int, port: Port) -> str:
        given = result = _Result(f"%arg{index}", port.spec.shape, self.element(port.wire))
        if not given.shape:
            result = self.gathered([given])
        self.results[port.wire] = result
        return f"{given.name}: {given.type}"

    def with_true_noise(self, wire: Wire) -> _Result:
        """x + k * (x - x) is x, noise and all, but Concrete gives it 1 + 2k**2 times the variance."""
        x, bits = self.results[wire], self.encodings[wire].bits
        if wire not in self.understated:
            return x
        k = min(math.ceil(math.sqrt((self.understated[wire] - 1) / 2)), (1 << bits) - 1)
        nothing = self.op("FHELinalg.sub_eint", [x, x], x.shape, x.element)
        factor = self.constant(np.array([k]), f"i{bits + 1}")
        nothing = self.op("FHELinalg.mul_eint_int", [nothing, factor], x.shape, x.element)
        return self.op("FHELinalg.add_eint", [x, nothing], x.shape, x.element)

    def returned(self, port: Port) -> _Result:
        result = self.with_true_noise(port.wire)
        return result if port.spec.shape else self.extracted(result, 0)

    def extracted(self, x: _Result, place: int) -> _Result:
        index = self.line(f"arith.constant {place} : ", (), "index")
        return replace(self.line(f"tensor.extract {x.name}[{index.name}] : ", x.shape, x.element), shape=())

    def gathered(self, scalars: Sequence[_Result]) -> _Result:
        names = ", ".join(scalar.name for scalar in scalars)
        return self.line(f"tensor.from_elements {names} : ", (len(scalars),), scalars[0].element)

    def indexed(self, x: _Result, places: Array) -> _Result:
        if isinstance(x.element, Encoding) and np.ptp(places):
            return self.op(
                "FHELinalg.fancy_index", [x, self.constant(places, "index")], places.shape, x.element
            )
        # Concrete fails on that op if the tensor is clear, or if the places are all one.
        scalars = {place: self.extracted(x, place) for place in np.unique(places)}
        return self.reshaped(self.gathered([scalars[place] for place in places.flat]), places.shape)

    def reshaped(self, x: _Result, shape: Shape) -> _Result:
        """To or from rank 1."""
        if x.shape == shape:
            return x
        kind, rank = ("collapse", len(x.shape)) if len(shape) == 1 else ("expand", len(shape))
        return self.line(
            f"tensor.{kind}_shape {x.name} {[list(range(rank))]} : {x.type} into ", shape, x.element
        )

    def define(self, wire: Wire) -> _Result:
        element = self.element(wire)
        operands = [
            self.constant(x.low, f"i{self.encodings[wire].bits + 1}")
            if x.kind == "constant"
            else self.results[x]
            for x in wire.operands
        ]
        match wire.kind:
            case "zeros":
                return self.op("FHE.zero_tensor", [], wire.shape, element)
            case "collapse_shape" | "expand_shape":
                return self.reshaped(operands[0], wire.shape)
            case "lookup":
                return self.lookup(wire, self.with_true_noise(wire.operands[0]))
        if wire.data is not None:
            return self.indexed(operands[0], wire.data)
        attributes = _attributes(wire.kind, wire.attributes)
        return self.op(f"FHELinalg.{wire.kind}", operands, wire.shape, element, attributes)

    def lookup(self, wire: Wire, operand: _Result) -> _Result:
        (x,), shape = wire.operands, wire.shape
        present, needed = self.encodings[x], Encoding.holding(x.bounds)
        if needed.bits < present.bits:  # its bits are moved to the top, and the empty ones are dropped
            if present.signed and not needed.signed:
                operand = self.op("FHELinalg.to_unsigned", [operand], shape, replace(present, signed=False))
            factor = self.constant(np.array([1 << present.bits - needed.bits]), f"i{present.bits + 1}")
            operand = self.op("FHELinalg.mul_eint_int", [operand, factor], shape, operand.element)
            operand = self.op("FHELinalg.reinterpret_precision", [operand], shape, needed)
        assert wire.data is not None
        tables, choice = _tables(x, wire.data, needed.bits)
        if len(tables) == 1:
            kind, constants = "apply_lookup_table", [self.constant(tables[0], "i64")]
        else:
            kind, constants = (
                "apply_mapped_lookup_table",
                [self.constant(tables, "i64"), self.constant(choice, "index")],
            )
        return self.op(f"FHELinalg.{kind}", [operand, *constants], shape, self.encodings[wire])


def _summary(circuit: Circuit) -> list[str]:
    lines = ["Generated by irc for Concrete. An input outside its bounds silently gives wrong results."]
    for role, ports in (("input", circuit.inputs), ("output", circuit.outputs)):
        for port in ports:
            quant, secrecy = port.spec.quant, "encrypted" if port.wire.encrypted else "clear"
            real = f", scale {quant.scale:.9g}, zero point {quant.zero_point}" if quant else ""
            lines.append(f"{role} {port.name!a}: {secrecy}, {port.wire.bounds}{real}")
    looked_up = [wire.operands[0] for wire in circuit.wires if wire.kind == "lookup"]
    widest = f", on up to {max(x.bounds.bits for x in looked_up)} bits" if looked_up else ""
    return [*lines, f"table look-ups: {sum(x.low.size for x in looked_up)}{widest}"]


def print_circuit(circuit: Circuit) -> str:
    printer = _Printer(circuit)
    arguments = ", ".join(printer.argument(index, port) for index, port in enumerate(circuit.inputs))
    for wire in circuit.wires:
        if wire.kind not in ("argument", "constant"):
            printer.results[wire] = printer.define(wire)
    results = [printer.returned(port) for port in circuit.outputs]
    names, types = ", ".join(result.name for result in results), ", ".join(result.type for result in results)
    lines = [
        *(f"// {line}" for line in _summary(circuit)),
        "module {",
        f"  func.func @main({arguments}) -> ({types}) {{",
        *(f"    {line}" for line in (*printer.lines, f"return {names} : {types}")),
        "  }",
        "}",
    ]
    return "\n".join(lines) + "\n"
