"""Finds gradients that torch.export loses, as those of an `autograd.Function` or a backward hook."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_map_only

from irc_compiler.frontends.torch.attribute_state import other_values
from irc_compiler.frontends.torch.snapshot import Snapshot

_REASON = (
    "torch.export gives it another gradient than the module does, "
    "as with a custom autograd.Function, a backward hook or inference_mode"
)


def lost_gradients(
    module: torch.nn.Module, exported: ExportedProgram, args: Any, kwargs: Any
) -> dict[str, str]:
    """By parameter, why it cannot learn. Both forms run in PyTorch, so they round alike."""
    parameters = {name: x for name, x in module.named_parameters(remove_duplicate=False) if x.requires_grad}
    before = Snapshot(module)
    differing = []
    with suppress(Exception):  # a module that autograd cannot run has no gradients to differ from
        own = _gradients(module, parameters, args, kwargs)
        traced = _gradients(exported.module(), parameters, args, kwargs)
        scale = max(float(x.nan_to_num(0, 0, 0).abs().max()) for x in own.values())
        for name, wanted in own.items():
            slack = 1e-3 * float(wanted.nan_to_num(0, 0, 0).abs().max()) + 1e-6 * scale
            if not torch.allclose(traced[name], wanted, 0, slack, equal_nan=True):
                differing.append(name)
    before.restore()
    return dict.fromkeys(differing, _REASON)


@torch.enable_grad()
def _gradients(function: Any, parameters: Mapping[str, Tensor], args: Any, kwargs: Any) -> dict[str, Tensor]:
    given, named = tree_map_only(Tensor, other_values, (args, kwargs))  # examples are often all zero
    output = next(x for x in tree_leaves(function(*given, **named)) if isinstance(x, Tensor))
    if not output.requires_grad:
        return {name: torch.zeros_like(x) for name, x in parameters.items()}
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(output)
    found = torch.autograd.grad(output, list(parameters.values()), weights, materialize_grads=True)
    return {name: x.to_dense() for name, x in zip(parameters, found, strict=True)}
