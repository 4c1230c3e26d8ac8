"""What `solver="auto"` stands for."""

from sksg.formulas.losses import Loss
from sksg.solvers.base import Solver
from sksg.solvers.lbfgs import LBFGS
from sksg.solvers.saga import SAGA
from sksg.solvers.sgd import SGD


def choose(loss: Loss, *, wants_sgd: bool, few_epochs: bool) -> Solver:
    """Choose a solver.

    `wants_sgd` is for a stream, or for a step, schedule, batch size or averaging set by the user.
    `few_epochs` is for a small budget or early stopping.
    """
    if wants_sgd or not loss.smooth:
        return SGD()
    return SAGA() if few_epochs else LBFGS()
