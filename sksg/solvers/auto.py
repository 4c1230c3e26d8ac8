"""What `solver="auto"` stands for."""

from sksg.formulas.losses import Loss
from sksg.solvers.base import Solver
from sksg.solvers.newton import Newton
from sksg.solvers.saga import SAGA
from sksg.solvers.sgd import SGD


def choose(loss: Loss, *, wants_sgd: bool, early_stopping: bool) -> Solver:
    """Choose a solver. `wants_sgd` is for a stream, or a step, schedule, batch size or averaging that is set."""
    if wants_sgd or not loss.has_optimum:
        return SGD()
    if early_stopping:
        return SAGA() if loss.smooth else SGD()
    return Newton()
