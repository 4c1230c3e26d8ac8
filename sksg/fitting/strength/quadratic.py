"""Estimate the held-out loss at any strength from one gradient and one Hessian, without reading X.

Near an optimum the mean loss is quadratic. With many rows per parameter, new rows' loss exceeds the training
loss by `dispersion * df / rows` (Takeuchi, 1976), where `df = trace(H (H + l2)^-1)` over non-zero weights.
In the form used here that is, for squared error, generalised cross-validation (Craven and Wahba, 1979).
"""

import math

import numpy as np

from sksg.core.algebra import Inverse
from sksg.core.curvature import Evaluation
from sksg.fitting.strength.path import Path
from sksg.fitting.strength.search import Trial, alpha_at
from sksg.solvers.newton.matrix import MatrixModel
from sksg.solvers.newton.proposal import Request, lasso_move

_ACCURACY = 1e-2  # Of one parameter's effect on the estimate.


class QuadraticEstimate:
    def __init__(self, path: Path, model: MatrixModel, here: Evaluation, per_parameter: float) -> None:
        """`per_parameter` is the dispersion over the rows."""
        curvature, l2 = path.curvature, path.problem.l2
        self._unit, self._loss, self._per_parameter = path.unit, here.loss, per_parameter
        self._penalised, self._x = model.penalised, curvature.shifted(here.x).ravel()
        self._hessian = model.without_l2()
        self._gradient = curvature.shifted_gradient(here.gradient).ravel() - l2 * self._penalised * self._x
        self._move = np.zeros(len(self._x))
        self._uncounted = len(curvature.constant) * curvature.n_outputs + curvature.coupled * (
            1 if path.unit.l1 else len(curvature.shift) + 1 - len(curvature.constant)
        )
        """The directions that change no prediction, but that the model's matrix gives some curvature."""
        self.training_loss: dict[int, float] = {}

    def __call__(self, level: int) -> Trial:
        penalty, x, hessian = self._unit.times(alpha_at(level)), self._x, self._hessian
        l2, matrix = penalty.l2 * self._penalised, hessian.copy()
        matrix.ravel()[:: len(x) + 1] += l2
        gradient, free = self._gradient + l2 * x, self._penalised == 0
        if penalty.l1:
            request = Request(penalty.l1, _ACCURACY, _ACCURACY * self._per_parameter, False, False)
            start, slope = x + self._move, gradient + matrix @ self._move
            end = start + lasso_move(matrix, start, slope, penalty.l1 * self._penalised, request)[0]
            self._move, active = end - x, np.flatnonzero((end != 0) | free)
            inverse = Inverse(matrix[np.ix_(active, active)]) if penalty.l2 else None
        else:
            inverse, active = Inverse(matrix), np.arange(len(x))
            self._move = -inverse(gradient)
        df = len(active) - (float(inverse.diagonal() @ l2[active]) if inverse else 0.0)
        df = max(df - (0 if penalty.l1 else self._uncounted), 0.0)

        rise = float(self._move @ (self._gradient + hessian @ self._move / 2))
        self.training_loss[level] = loss = max(self._loss + rise, 0.0)
        left = 1 - self._per_parameter * df / (2 * self._loss or 1.0)
        return Trial(loss / left**2 if left > 0 else math.inf, len(active) - int(free.sum()))
