"""Quadratic models of the objective. Each proposes a step and says how far off the optimum is."""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from sksg.core.curvature import Curvature, Detail, Evaluation, ProductQuadratic, Quadratic
from sksg.core.problem import Array, Problem
from sksg.solvers.newton import lasso
from sksg.solvers.newton.algebra import Inverse, conjugate_gradients

_MAX_PRODUCTS = 300
_FLATTEST = 1e-21  # Curvature, over the diagonal, below which a direction counts as none.


class Proposal(NamedTuple):
    move: Array
    decrease: float
    """What the model expects the move to gain."""
    gap: float
    """How far the objective may be above the optimum, if the model's Hessian holds."""


class Aim(NamedTuple):
    l1: float
    accuracy: float
    """The share of the model's decrease that a step may leave unclaimed."""
    allowed: float
    """A gap that is small enough."""
    going_well: bool
    """Whether each step has been promising much less than the one before."""
    surprised: bool
    """Whether the last line search went far from the model's step."""


def _lasso(matrix: Array, start: Array, gradient: Array, l1: Array, aim: Aim) -> tuple[Array, float, bool]:
    """Return the move that minimises a model with L1, its decrease, and whether it is final."""
    quadratic, effort, decrease = (
        lasso.MatrixQuadratic(matrix),
        lasso.Effort(1e-3, aim.allowed / 1e6, 30, 8, 60),
        0.0,
    )
    if aim.going_well:
        rough = effort._replace(accuracy=aim.accuracy**0.5, solves=1)
        end, decrease, solved = lasso.minimise(quadratic, quadratic.solve, start, gradient, l1, rough)
    if decrease <= aim.allowed:
        end, decrease, solved = lasso.minimise(quadratic, quadratic.solve, start, gradient, l1, effort)
    return end - start, decrease, solved


def _inexact_lasso(
    quadratic: Quadratic, start: Array, gradient: Array, l1: Array, aim: Aim
) -> tuple[Array, float, bool]:
    """The same, from products alone."""

    def solve(support: Array, slope: Array) -> Array:
        diagonal = quadratic.diagonal[support]
        steps = conjugate_gradients(lambda v: quadratic.product(v, support), lambda r: r / diagonal, slope)
        move, _, first, _ = next(steps)
        for move, _, square, _ in islice(steps, int(min(60, 3 / aim.accuracy**0.5))):  # noqa: B007
            if square <= aim.accuracy * first:
                break
        return move

    end, decrease, solved = lasso.minimise(
        quadratic, solve, start, gradient, l1, lasso.Effort(0.2, 0.0, 8, 6, 2)
    )
    return end - start, decrease, solved


class MatrixModel:
    """The whole Hessian as a matrix, which BFGS updates keep current between refreshes."""

    def __init__(self, problem: Problem, curvature: Curvature) -> None:
        self._problem, self._curvature, self._matrix, self._singular = (
            problem,
            curvature,
            curvature.without_constants(curvature.matrix()),
            False,
        )
        outputs, size = curvature.n_outputs, len(curvature.shift) + 1
        self._penalised = np.tile(np.arange(size) < size - 1, outputs) * 1.0
        self._matrix.ravel()[:: len(self._matrix) + 1] += problem.l2 * self._penalised
        if curvature.coupled:
            # No step goes along what all outputs have in common, so that need not look flat.
            common = np.einsum("kjlj->klj", self._matrix.reshape(outputs, size, outputs, size))
            common = common[:, :, -1 if problem.l1 else 0 :]
            common += np.einsum("kkj->j", common) / outputs**2

    def learn(self, move: Array, change: Array) -> None:
        move, change = self._curvature.shifted(move).ravel(), self._curvature.shifted_gradient(change).ravel()
        expected = self._matrix @ move
        curvature, expected_curvature = float(move @ change), float(move @ expected)
        if curvature > 1e-3 * expected_curvature > 0 and not self._singular:
            blas.dger(1 / curvature, change, change, a=self._matrix.T, overwrite_a=1)
            blas.dger(-1 / expected_curvature, expected, expected, a=self._matrix.T, overwrite_a=1)

    def propose(self, here: Evaluation, aim: Aim) -> Proposal:
        curvature, gradient = self._curvature, self._curvature.shifted_gradient(here.gradient).ravel()
        inverse, support = None, np.arange(len(gradient))
        if aim.l1:
            start, l1 = curvature.shifted(here.x).ravel(), aim.l1 * self._penalised
            move, decrease, solved = _lasso(self._matrix, start, gradient, l1, aim)
            support = np.flatnonzero((start != 0) | (np.abs(gradient) > l1) | (l1 == 0))
            gradient += l1 * np.where(start != 0, np.sign(start), -np.sign(gradient))
        else:
            inverse = Inverse(self._matrix)
            move, solved = -inverse(gradient), True
            decrease = -float(gradient @ move) / 2
        move = curvature.unshifted(move)
        if (decrease <= aim.allowed or aim.surprised) and not curvature.smoothing:
            inverse = inverse or Inverse(self._matrix[np.ix_(support, support)])
            if (
                inverse.is_nearly_singular()
                and (other := self._refined(inverse, support, gradient, aim)) is not None
            ):
                gain = self._actual_decrease(here, other, aim.l1)
                self._singular = (
                    gain > 2 * max(self._actual_decrease(here, move, aim.l1), 0) + aim.allowed / 8
                )
                move, decrease = (other, gain) if self._singular else (move, decrease)
        # On an exponential tail the gap is twice the model's decrease, and a sampled Hessian may double that.
        return Proposal(move, decrease, 4 * decrease if solved else math.inf)

    def _refined(self, inverse: Inverse, support: Array, slope: Array, aim: Aim) -> Array | None:
        """Look for a move that the matrix is blind to, as between two close timestamps.

        Squaring the rows loses half their digits, and Hessian products keep them.
        """
        diagonal, move = self._matrix.diagonal()[support], np.zeros(len(slope))
        quadratic = ProductQuadratic(self._curvature, support, diagonal)
        steps = conjugate_gradients(
            lambda v: quadratic.product(v) + _FLATTEST * diagonal * v, inverse, slope[support]
        )
        for step, _, square, gain in islice(steps, 30):
            move[support] = step
            if square * inverse.jitter <= _FLATTEST * max(aim.allowed, gain / 100):
                break
        return self._curvature.unshifted(move) if gain > aim.allowed / 8 else None

    def _actual_decrease(self, here: Evaluation, move: Array, l1: float) -> float:
        """Try the move, and half of it in case the objective second derivatives more than its model."""
        problem, curvature = self._problem, self._curvature
        there, w = curvature.at(here.x + move), here.x[: problem.n_penalised]

        def value(t: float, loss: float) -> float:
            x = here.x + t * move
            return loss + problem.penalty(x) + (l1 - problem.l1) * float(np.abs(x[: len(w)]).sum())

        half = curvature.along(here, there, 0.5)[0]
        return value(0, here.loss) - min(value(1, there.loss), value(0.5, half))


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
        self._over_least = 1 / (np.maximum(problem.l2, (1e-14 if wide else 1e-10) * scatter) + 1e-200)
        # In a wide problem most directions are of that kind. Scaling them unequally would spread them out.
        floor = np.quantile(scatter[0], 1 - problem.n_rows / 8 / scatter.shape[1]) if wide else 0.0
        self._over_diagonal = 1 / (np.maximum(scatter, floor) + problem.l2 + 1e-200)
        self._over_weight = 1 / (weight + 1e-200)
        self._over_least[:, curvature.constant] = self._over_diagonal[:, curvature.constant] = 0

    def propose(self, here: Evaluation, aim: Aim) -> Proposal:
        steps, first = conjugate_gradients(self._curvature.product, self._precondition, here.gradient), 0.0
        for move, residual, square, decrease in islice(steps, _MAX_PRODUCTS):  # noqa: B007
            first = first or square
            near = square <= aim.allowed
            # A rough step is enough far from the optimum; near it, the residual has to vouch for the gap.
            if square <= aim.accuracy * first and (4 * decrease > aim.allowed or not near):
                break
            if near and self._remaining_decrease(residual, square) <= aim.allowed / (2 if decrease else 1):
                break
        return Proposal(move, decrease, 3 * decrease + self._remaining_decrease(residual, square))

    def _remaining_decrease(self, residual: Array, square: float) -> float:
        """Bound the decrease that a residual can still hold."""
        weights, intercepts = self._curvature.split(residual)
        centred = weights - self._mean * intercepts[:, None]
        bound = float(
            np.einsum("kj,kj,kj->", centred, centred, self._over_least) / 2
            + intercepts**2 @ self._over_weight
        )
        return min(bound, 100 * square) if self._inverses else bound

    def _precondition(self, residual: Array) -> Array:
        curvature = self._curvature
        if self._inverses:
            lines = zip(self._inverses, curvature.shifted_gradient(residual), strict=True)
            scaled = curvature.unshifted(np.array([inverse(line) for inverse, line in lines]))
        else:
            scaled = np.empty_like(residual)
            (weights, intercepts), (out, out_intercepts) = curvature.split(residual), curvature.split(scaled)
            np.multiply(self._mean, -intercepts[:, None], out=out)
            out += weights
            out *= self._over_diagonal
            out_intercepts[:] = intercepts * self._over_weight - np.einsum("kj,kj->k", out, self._mean)
        return curvature.centre(scaled, weights_too=True)


class WorkingSetModel:
    """For L1: the Hessian over the support and the weights that most want to join it."""

    def __init__(self, problem: Problem, curvature: Curvature) -> None:
        self._curvature, self._l2, self._n_rows = curvature, problem.l2, problem.n_rows
        mean, scatter, weight = curvature.diagonal()
        squares = scatter + weight[:, None] * (mean - curvature.shift) ** 2 + problem.l2
        self._scales = np.sqrt(np.column_stack([squares, weight])) + 1e-100

    def propose(self, here: Evaluation, aim: Aim) -> Proposal:
        curvature = self._curvature
        x, gradient = curvature.shifted(here.x), curvature.shifted_gradient(here.gradient)
        held, excess = x != 0, np.abs(gradient) - aim.l1
        held[:, -1] = True
        places = np.flatnonzero(held | (excess > 0))
        start, slope, scales, held = (array.ravel()[places] for array in (x, gradient, self._scales, held))
        l1 = np.where(places % x.shape[1] == x.shape[1] - 1, 0.0, aim.l1)
        violation = np.where(held, np.abs(slope + l1 * np.sign(start)), np.abs(slope) - l1)
        gap = self._gap(np.abs(start) * scales, violation / scales, violation[l1 > 0], l1 > 0)
        if gap <= aim.allowed:
            return Proposal(np.zeros_like(here.x), 0.0, gap)

        size = min(len(places), 2 * int(held.sum()) + 200)
        chosen = np.sort(np.argpartition(np.where(held, -np.inf, -violation / scales), size - 1)[:size])
        places, start = places[chosen], start[chosen]
        quadratic = curvature.restricted(*np.divmod(places, x.shape[1]), scales[chosen] ** 2)
        # With about as many weights as rows, the Hessian is too near singular for conjugate gradients.
        crowded = 0.95 * self._n_rows < held.sum() < 3 * self._n_rows
        matrix, move = quadratic.as_matrix() if crowded else None, np.zeros(x.size)
        model = start, slope[chosen], l1[chosen], aim
        move[places], decrease, _ = (
            _inexact_lasso(quadratic, *model) if matrix is None else _lasso(matrix, *model)
        )
        return Proposal(curvature.unshifted(move), decrease, gap)

    def _gap(self, sizes: Array, violations: Array, raw_violations: Array, penalised: Array) -> float:
        """By convexity, the gap is at most each violation times that weight's error, taken to be its size."""
        typical = float(sizes[penalised].sum()) / max(1, int(np.count_nonzero(sizes[penalised])))
        errors = np.maximum(np.maximum(sizes * penalised, typical), 10 * violations)
        gap = float(violations @ errors)
        if not self._l2:
            return gap
        return min(
            gap,
            float(
                raw_violations @ raw_violations / (2 * self._l2) + violations[~penalised] @ errors[~penalised]
            ),
        )
