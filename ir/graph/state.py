"""Tensors that outlast a run, such as trained weights. They live at the start of the arena."""

from xdsl.ir import Operation, SSAValue

from irc_compiler.ir.core.op import require
from irc_compiler.ir.core.properties import Flag, Int, Text
from irc_compiler.ir.core.types import Array, Shape
from irc_compiler.ir.graph.base import Effect, Literal, View
from irc_compiler.ir.support.errors import OpError

LEARNING_RATE = "learning_rate"
"""The key of the float32 scalar that `set_learning_rate` writes."""


class State(Literal):
    """What a persistent tensor held when the run began. The data are what `init` puts there.

    All the functions of a module that use one `key` share one tensor.
    """

    name = "graph.state"
    key = Text()
    saved = Flag(True)
    """Whether it is part of the state that users save and restore."""
    since_version = Int(1)
    """Restoring a state in an earlier version of the saved format gives it its first contents."""


class Writes(Effect):
    """Trait: the result replaces the state that is the first operand, in its bytes, for later runs.

    Such an op runs after every other reader of the state.
    """

    @property
    def state(self) -> State:
        owner = self.operands[0].owner
        require(isinstance(owner, State), "the first operand must be a graph.state")
        assert isinstance(owner, State)
        return owner

    def check(self) -> None:
        super().check()
        writers = [
            use for use in self.state.result.uses if isinstance(use.operation, Writes) and not use.index
        ]
        require(len(writers) == 1, f"state {self.state.key!r} is written more than once")
        require(self.output == self.input, "the result must have the state's type")

    def earlier_readers(self) -> list[Operation]:
        """The other ops that read the old contents."""
        readers, values = [], [self.operands[0]]
        while values:
            for use in values.pop().uses:
                if isinstance(use.operation, View):
                    values.append(use.operation.result)
                elif use.operation is not self:
                    readers.append(use.operation)
        return readers


class Assign(Writes):
    """The second operand becomes the state."""

    name = "graph.assign"
    arity = (2, 2)

    def infer_shape(self) -> Shape:
        require(self.inputs[1] == self.input, "the value must have the state's type")
        return self.input.shape

    def evaluate(self, *operands: Array) -> Array:
        return operands[1]


def state_behind(value: SSAValue) -> State | None:
    """The state in whose bytes a value lies."""
    while isinstance(value.owner, View | Writes):
        value = value.owner.operands[0]
    return value.owner if isinstance(value.owner, State) else None


def states_of(module: Operation) -> dict[str, State]:
    """One op for each key, in the keys' order."""
    found: dict[str, State] = {}
    for op in module.walk():
        if isinstance(op, State):
            first = found.setdefault(op.key, op)
            if (first.output, first.data, first.saved) != (op.output, op.data, op.saved):
                raise OpError(op, f"state {op.key!r} is declared twice, differently")
    return dict(sorted(found.items()))
