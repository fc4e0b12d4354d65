"""Dense layers, matrix products and attention."""

import math

import torch
from torch import Tensor
from xdsl.ir import SSAValue

from irc_compiler.frontends.common import composite
from irc_compiler.frontends.common.refusals import refuse_unless
from irc_compiler.frontends.torch.core.call import Call
from irc_compiler.frontends.torch.core.table import converter, expansion
from irc_compiler.frontends.torch.core.tensors import is_known
from irc_compiler.ir.graph.elementwise import Add
from irc_compiler.ir.graph.linear import Dense
from irc_compiler.ir.graph.products import MatMul
from irc_compiler.ir.graph.shape import Transpose


@converter("linear")
def _linear(c: Call, x: Tensor, weight: Tensor, bias: Tensor | None) -> SSAValue:
    if is_known(weight) and weight.dim() == 2 and c.dtype.is_floating_point:
        if bias is not None and is_known(bias) and bias.shape == weight.shape[:1]:
            return c.b.add(Dense, c.value(x), c.value(weight), c.value(bias))
        product = c.b.add(Dense, c.value(x), c.value(weight))
    else:
        product = _product(c, c.value(x), composite.move_axis(c.b, c.value(weight), 0, -1))
    return product if bias is None else c.b.add(Add, product, c.value(bias))


def _product(c: Call, x: SSAValue, y: SSAValue) -> SSAValue:
    """`x @ y.mT` reads y as it is."""
    rank = len(composite.shape_of(y))
    swapped = isinstance(y.owner, Transpose) and y.owner.permutation == (*range(rank - 2), rank - 1, rank - 2)
    if isinstance(y.owner, Transpose) and swapped and len(composite.shape_of(x)) > 1:
        return c.b.add(MatMul, x, y.owner.operands[0], transposed=True)
    return composite.matmul(c.b, x, y)


@converter("matmul", "mm", "bmm", "mv", "dot")
def _matmul(
    c: Call,
    x: Tensor,
    other: Tensor | None = None,
    mat2: Tensor | None = None,
    vec: Tensor | None = None,
    tensor: Tensor | None = None,
) -> SSAValue:
    """Each of these ops has its own name for the second operand."""
    (y,) = (operand for operand in (other, mat2, vec, tensor) if operand is not None)
    if is_known(y) and y.dim() == 2:
        return _linear(c, x, y.t(), None)
    return _product(c, c.value(x), c.value(y))


def _scaled_sum(x: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else torch.add(product, x, alpha=beta)


@expansion("addmm")
def _addmm(x: Tensor, mat1: Tensor, mat2: Tensor, beta: float, alpha: float) -> Tensor:
    if alpha == beta == 1 and is_known(mat2):
        return torch.nn.functional.linear(mat1, mat2.t(), x)
    return _scaled_sum(x, mat1 @ mat2, beta, alpha)


@expansion("baddbmm")
def _baddbmm(x: Tensor, batch1: Tensor, batch2: Tensor, beta: float, alpha: float) -> Tensor:
    return _scaled_sum(x, batch1 @ batch2, beta, alpha)


@expansion("scaled_dot_product_attention", "_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool = True,
) -> Tensor:
    refuse_unless(dropout_p == 0, f"with dropout_p={dropout_p} it draws random numbers")
    if enable_gqa and query.dim() > 2:
        heads = query.shape[-3]
        key, value = (
            x if x.shape[-3] in (1, heads) else x.repeat_interleave(heads // x.shape[-3], -3)
            for x in (key, value)
        )
    scores = (query @ key.transpose(-1, -2)) * (query.shape[-1] ** -0.5 if scale is None else scale)
    mask = attn_mask
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -math.inf).to(query.dtype)
    if is_causal:
        future = torch.full(scores.shape[-2:], -math.inf, dtype=query.dtype).triu(1)
        mask = future if mask is None else mask + future
    if mask is None:
        return scores.softmax(-1) @ value
    attended = (scores + mask).softmax(-1) @ value
    # A query that may see no key gives zeros, where a plain softmax would give NaN.
    blind = mask.amax(-1, keepdim=True) == -math.inf
    return attended if is_known(blind) and not blind.any() else torch.where(blind, 0.0, attended)
