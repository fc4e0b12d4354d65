"""Holds imported PyTorch code to what PyTorch computes."""

from irc_compiler.frontends.torch import import_module
from irc_compiler.ir.core.function import main_function
from irc_compiler.ir.core.verify import verify_module
from irc_compiler.ir.graph.interpreter import interpret
from support.backends import assert_same
from support.needs import need_module

torch = need_module("torch")
torch.set_num_threads(1)


class Calling(torch.nn.Module):
    """A module whose `forward` is the function, with `layers` as its first arguments."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, torch.nn.ModuleList(layers)

    def forward(self, *xs):
        return self.function(*self.layers, *xs)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def arrays(tensors):
    return [torch.as_tensor(x).detach().clone().numpy() for x in tensors if x is not None]


def expected(model, inputs):
    return arrays(torch.utils._pytree.tree_leaves(model(*(x.clone() for x in inputs))))


def ops_of(module):
    """The graph's ops, without constants."""
    return [op for op in list(main_function(module).body.ops)[:-1] if op.name != "graph.constant"]


def assert_agrees(model, *inputs, module=None):
    """Through the interpreter. Returns the graph."""
    model = model if isinstance(model, torch.nn.Module) else Calling(model)
    module = module or import_module(model, inputs)
    verify_module(module)
    assert_same(interpret(module, arrays(inputs)), expected(model, inputs), 1e-5)
    return module
