"""The quadratic model whose Hessian is a matrix."""

import math
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.linalg import blas

from sksg.core.algebra import Inverse, Operator, conjugate_gradients
from sksg.core.curvature import Curvature, Evaluation, ProductQuadratic
from sksg.core.penalty import least_subgradient
from sksg.core.problem import Array, Problem
from sksg.solvers.newton.proposal import Proposal, Request, lasso_move

_GAP_PER_DECREASE = 4  # Two on an exponential tail, and a sampled Hessian may double that.
_LEAST_CURVATURE = 1e-3  # Of the expected. An update from less would make the matrix nearly singular.
_FLATTEST = 1e-21  # Curvature, over the diagonal, below which a direction counts as none.
_MOST_REFINEMENTS = 30
_WORTHWHILE = 1 / 8  # The share of the allowed gap that a refined move must gain.
_LAST_SHARE = 1 / 100  # Refinement ends when at most this share of its gain can be left.


class MatrixModel:
    """The whole Hessian as a matrix, which BFGS updates keep current between refreshes."""

    def __init__(self, problem: Problem, curvature: Curvature, every_row: bool = False) -> None:
        self._problem = problem
        self._curvature = curvature
        self._matrix = curvature.without_constants(curvature.matrix(every_row))
        self._singular = False
        outputs, size = curvature.n_outputs, len(curvature.shift) + 1
        self.penalised = np.tile(np.arange(size) < size - 1, outputs) * 1.0
        self._l2 = 0.0
        self.follow_penalty()
        if curvature.coupled:
            # No step goes along what all outputs have in common, so that need not look flat.
            common = np.einsum("kjlj->klj", self._matrix.reshape(outputs, size, outputs, size))
            common = common[:, :, -1 if problem.l1 else 0 :]
            common += np.einsum("kkj->j", common) / outputs**2

    def follow_penalty(self) -> None:
        """Take up the problem's present L2 strength."""
        self._matrix.ravel()[:: len(self._matrix) + 1] = (
            self._bare_diagonal() + self._problem.l2 * self.penalised
        )
        self._l2 = self._problem.l2

    def without_l2(self) -> Array:
        matrix = self._matrix.copy()
        matrix.ravel()[:: len(matrix) + 1] = self._bare_diagonal()
        return matrix

    def _bare_diagonal(self) -> Array:
        return np.maximum(self._matrix.diagonal() - self._l2 * self.penalised, 0)

    def preconditioner(self) -> Operator:
        curvature, inverse = self._curvature, Inverse(self._matrix)
        return lambda residual: curvature.unshifted(inverse(curvature.shifted_gradient(residual).ravel()))

    def learn(self, move: Array, change: Array) -> None:
        move, change = self._curvature.shifted(move).ravel(), self._curvature.shifted_gradient(change).ravel()
        expected = self._matrix @ move
        curvature, expected_curvature = float(move @ change), float(move @ expected)
        if curvature > _LEAST_CURVATURE * expected_curvature > 0 and not self._singular:
            blas.dger(1 / curvature, change, change, a=self._matrix.T, overwrite_a=1)
            blas.dger(-1 / expected_curvature, expected, expected, a=self._matrix.T, overwrite_a=1)

    def propose(self, here: Evaluation, request: Request) -> Proposal:
        curvature, gradient = self._curvature, self._curvature.shifted_gradient(here.gradient).ravel()
        inverse, support = None, np.arange(len(gradient))
        if request.l1:
            start, l1 = curvature.shifted(here.x).ravel(), request.l1 * self.penalised
            move, decrease, solved = lasso_move(self._matrix, start, gradient, l1, request)
            support = np.flatnonzero((start != 0) | (np.abs(gradient) > l1) | (l1 == 0))
            gradient = least_subgradient(start, gradient, l1)
        else:
            inverse = Inverse(self._matrix)
            move, solved = -inverse(gradient), True
            decrease = -float(gradient @ move) / 2
        move = curvature.unshifted(move)
        if (decrease <= request.allowed or request.mispredicted) and not curvature.smoothing:
            inverse = inverse or Inverse(self._matrix[np.ix_(support, support)])
            if (
                inverse.is_nearly_singular()
                and (other := self._refined(inverse, support, gradient, request)) is not None
            ):
                gain = self._actual_decrease(here, other, request.l1)
                self._singular = (
                    gain
                    > 2 * max(self._actual_decrease(here, move, request.l1), 0)
                    + _WORTHWHILE * request.allowed
                )
                move, decrease = (other, gain) if self._singular else (move, decrease)
        most = decrease if solved else math.inf
        return Proposal(move, decrease, _GAP_PER_DECREASE * most, most, 0.0)

    def _refined(self, inverse: Inverse, support: Array, slope: Array, request: Request) -> Array | None:
        """Look for a move that the matrix is blind to, as between two close timestamps.

        Squaring the rows loses half their digits, and Hessian products keep them.
        """
        diagonal, move = self._matrix.diagonal()[support], np.zeros(len(slope))
        quadratic = ProductQuadratic(self._curvature, support, diagonal)
        steps = conjugate_gradients(
            lambda v: quadratic.product(v) + _FLATTEST * diagonal * v, inverse, slope[support]
        )
        for step, _, square, gain in islice(steps, _MOST_REFINEMENTS):
            move[support] = step
            if square * inverse.jitter <= _FLATTEST * max(request.allowed, _LAST_SHARE * gain):
                break
        return self._curvature.unshifted(move) if gain > _WORTHWHILE * request.allowed else None

    def _actual_decrease(self, here: Evaluation, move: Array, l1: float) -> float:
        """Try the move, and half of it in case the objective curves more than its model."""
        curvature, penalty = self._curvature, replace(self._problem.penalty, l1=l1)
        there = curvature.at(here.x + move)
        half = curvature.along(here, there, 0.5)[0]
        return (
            here.loss
            + penalty(here.x)
            - min(there.loss + penalty(there.x), half + penalty(here.x + move / 2))
        )
