"""One positive definite matrix per group, factored once for both regression and error feedback."""

import numpy as np

from irc_compiler.ir.core.types import Array

_BLOCK = 128


class Hessian:
    """With its inputs in `order`, most important first, matrix = feedback.T @ diag(pivots) @ feedback.

    `feedback` is unit lower triangular: a row says how much one input takes of the errors before it.
    """

    def __init__(self, matrix: Array) -> None:
        rising = np.argsort(matrix.diagonal(axis1=1, axis2=2), axis=1, kind="stable")
        ordered = np.stack([each[order].take(order, 1) for each, order in zip(matrix, rising, strict=True)])
        factor = np.linalg.cholesky(ordered)[:, ::-1, ::-1].swapaxes(1, 2)
        roots = factor.diagonal(axis1=1, axis2=2)[..., None]
        self.matrix = matrix
        self.order = rising[:, ::-1, None]
        self.pivots = roots**2
        self.feedback = np.divide(factor, roots, order="C")

    def solve(self, right: Array) -> Array:
        """By block substitution. NumPy has no triangular solver, and would factor the matrix again."""
        x = np.take_along_axis(right, self.order, 1)
        blocks = [slice(start, start + _BLOCK) for start in range(0, x.shape[1], _BLOCK)]
        lower, upper = self.feedback, self.feedback.swapaxes(1, 2)
        for block in reversed(blocks):
            rest = x[:, block] - upper[:, block, block.stop :] @ x[:, block.stop :]
            x[:, block] = np.linalg.solve(upper[:, block, block], rest)
        x /= self.pivots
        for block in blocks:
            rest = x[:, block] - lower[:, block, : block.start] @ x[:, : block.start]
            x[:, block] = np.linalg.solve(lower[:, block, block], rest)
        return np.take_along_axis(x, np.argsort(self.order, axis=1), 1)
