"""The quadratic model of a wide problem with an L1 penalty."""

from itertools import islice

import numpy as np

from sksg.core.algebra import TINY, conjugate_gradients
from sksg.core.curvature import Curvature, Evaluation, Quadratic
from sksg.core.penalty import least_subgradient
from sksg.core.problem import Array, Problem
from sksg.solvers.newton import lasso
from sksg.solvers.newton.proposal import Proposal, Request, lasso_move

_INEXACT = lasso.Effort(accuracy=0.2, negligible=0.0, rounds=8, sweeps=6, solves=2)
_MOST_PRODUCTS, _LEAST_PRODUCTS = 60, 3  # Per solve. Between them, as one over the root of the accuracy.
_EXTRA_CANDIDATES = 200  # The working set is twice the support, and this many more.
_NEARLY_SQUARE = (
    0.95,
    3,
)  # Weights per row, between which the Hessian is too near singular for conjugate gradients.
_ERROR_PER_VIOLATION = 10  # Correlated columns make a weight's error larger than its own Newton step.


def _inexact_lasso(
    quadratic: Quadratic, start: Array, gradient: Array, l1: Array, request: Request
) -> tuple[Array, float, bool]:
    """Do `lasso_move` from products alone."""

    def solve(support: Array, slope: Array) -> Array:
        diagonal = quadratic.diagonal[support]
        steps = conjugate_gradients(lambda v: quadratic.product(v, support), lambda r: r / diagonal, slope)
        move, _, first, _ = next(steps)
        most = int(min(_MOST_PRODUCTS, _LEAST_PRODUCTS / request.accuracy**0.5))
        for move, _, square, _ in islice(steps, most):  # noqa: B007
            if square <= request.accuracy * first:
                break
        return move

    end, decrease, solved = lasso.minimise(quadratic, solve, start, gradient, l1, _INEXACT)
    return end - start, decrease, solved


class WorkingSetModel:
    """For L1: the Hessian over the support and the weights that most want to join it."""

    def __init__(self, problem: Problem, curvature: Curvature) -> None:
        self._curvature, self._l2, self._n_rows = curvature, problem.l2, problem.n_rows
        mean, scatter, weight = curvature.diagonal()
        squares = scatter + weight[:, None] * (mean - curvature.shift) ** 2 + problem.l2
        self._scales = np.sqrt(np.column_stack([squares, weight])) + TINY**0.5

    def propose(self, here: Evaluation, request: Request) -> Proposal:
        curvature = self._curvature
        x, gradient = curvature.shifted(here.x), curvature.shifted_gradient(here.gradient)
        held, excess = x != 0, np.abs(gradient) - request.l1
        held[:, -1] = True
        places = np.flatnonzero(held | (excess > 0))
        start, slope, scales, held = (array.ravel()[places] for array in (x, gradient, self._scales, held))
        l1 = np.where(places % x.shape[1] == x.shape[1] - 1, 0.0, request.l1)
        violation = np.abs(least_subgradient(start, slope, l1))
        gap = self._gap(np.abs(start) * scales, violation / scales, violation[l1 > 0], l1 > 0)
        if gap <= request.allowed:
            return Proposal(np.zeros_like(here.x), 0.0, gap, 0.0, gap)

        size = min(len(places), 2 * int(held.sum()) + _EXTRA_CANDIDATES)
        chosen = np.sort(np.argpartition(np.where(held, -np.inf, -violation / scales), size - 1)[:size])
        places, start = places[chosen], start[chosen]
        quadratic = curvature.restricted(*np.divmod(places, x.shape[1]), scales[chosen] ** 2)
        nearly_square = _NEARLY_SQUARE[0] < held.sum() / self._n_rows < _NEARLY_SQUARE[1]
        matrix, move = quadratic.as_matrix() if nearly_square else None, np.zeros(x.size)
        model = start, slope[chosen], l1[chosen], request
        move[places], decrease, _ = (
            _inexact_lasso(quadratic, *model) if matrix is None else lasso_move(matrix, *model)
        )
        return Proposal(curvature.unshifted(move), decrease, gap, 0.0, gap)

    def _gap(self, sizes: Array, violations: Array, raw_violations: Array, penalised: Array) -> float:
        """By convexity, the gap is at most each violation times that weight's error, taken to be its size."""
        typical = float(sizes[penalised].sum()) / max(1, int(np.count_nonzero(sizes[penalised])))
        errors = np.maximum(np.maximum(sizes * penalised, typical), _ERROR_PER_VIOLATION * violations)
        gap = float(violations @ errors)
        if not self._l2:
            return gap
        return min(
            gap,
            float(
                raw_violations @ raw_violations / (2 * self._l2) + violations[~penalised] @ errors[~penalised]
            ),
        )
