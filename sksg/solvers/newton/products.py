"""The quadratic model that needs only products with the Hessian."""

from itertools import islice

import numpy as np

from sksg.core.algebra import TINY, Inverse, conjugate_gradients
from sksg.core.curvature import Curvature, Detail, Evaluation
from sksg.core.problem import Array, Problem
from sksg.solvers.newton.proposal import Proposal, Request

_MAX_PRODUCTS = 300
_GAP_PER_DECREASE = 3  # Two on an exponential tail, and half as much again for the sample of rows.
_LEAST_CURVATURE, _LEAST_WIDE_CURVATURE = 1e-10, 1e-14  # Assumed in any direction, as shares of the diagonal.
_ROWS_PER_SCALED_FEATURE = 8
_WORST_BLOCKS = 100  # The most by which blocks are taken to overstate the Hessian.


class ConjugateGradientModel:
    """Conjugate gradients on Hessian products, preconditioned by the diagonal or by a block per output."""

    def __init__(self, problem: Problem, curvature: Curvature, detail: Detail) -> None:
        self._curvature, self._inverses = curvature, []
        if detail is Detail.BLOCKS:
            blocks, width = curvature.blocks(), len(curvature.shift)
            diagonal = np.einsum("kii->ki", blocks)
            diagonal[:, :width] += problem.l2
            self._mean, scatter, weight = curvature.shift, diagonal[:, :width], diagonal[:, width]
            self._inverses = [Inverse(curvature.without_constants(block)) for block in blocks]
        else:
            self._mean, scatter, weight = curvature.diagonal()
        wide = scatter.shape[1] > problem.n_rows
        # What the rows cannot see has only the penalty's curvature, and may hide behind a small gradient.
        self._over_least = 1 / (
            np.maximum(problem.l2, (_LEAST_WIDE_CURVATURE if wide else _LEAST_CURVATURE) * scatter) + TINY
        )
        # In a wide problem most directions are of that kind. Scaling them unequally would spread them out.
        floor = (
            np.quantile(scatter[0], 1 - problem.n_rows / _ROWS_PER_SCALED_FEATURE / scatter.shape[1])
            if wide
            else 0.0
        )
        self._over_diagonal = 1 / (np.maximum(scatter, floor) + problem.l2 + TINY)
        self._weight = weight
        self._over_least[:, curvature.constant] = self._over_diagonal[:, curvature.constant] = 0

    def propose(self, here: Evaluation, request: Request) -> Proposal:
        steps, first = conjugate_gradients(self._curvature.product, self.precondition, here.gradient), 0.0
        for move, residual, square, decrease in islice(steps, _MAX_PRODUCTS):  # noqa: B007
            first = first or square
            near = square <= request.allowed_decrease
            # A rough step is enough far from the optimum; near it, the residual has to vouch for the gap.
            if square <= request.accuracy * first and (
                (_GAP_PER_DECREASE + 1) * decrease > request.allowed_decrease or not near
            ):
                break
            if near and self._remaining_decrease(residual, square) <= request.allowed / (
                2 if decrease else 1
            ):
                break
        remaining = self._remaining_decrease(residual, square)
        return Proposal(
            move, decrease, _GAP_PER_DECREASE * decrease + remaining, decrease + square, remaining
        )

    def _remaining_decrease(self, residual: Array, square: float) -> float:
        """Bound the decrease that a residual can still hold."""
        weights, intercepts = self._curvature.split(residual)
        centred = weights - self._mean * intercepts[:, None]
        bound = float(
            np.einsum("kj,kj,kj->", centred, centred, self._over_least) / 2
            + (intercepts**2 / (self._weight + TINY)).sum()
        )
        return min(bound, _WORST_BLOCKS * square) if self._inverses else bound

    def precondition(self, residual: Array) -> Array:
        curvature = self._curvature
        if self._inverses:
            lines = zip(self._inverses, curvature.shifted_gradient(residual), strict=True)
            scaled = curvature.unshifted(np.array([inverse(line) for inverse, line in lines]))
        else:
            scaled = curvature.over_diagonal(residual, self._mean, self._over_diagonal, self._weight)
        return curvature.centre(scaled, weights_too=True)
