"""What `solver="auto"` stands for."""

from typing import NamedTuple

from sksg.formulas.losses import Loss
from sksg.solvers.adagrad import AdaGrad
from sksg.solvers.adam import Adam
from sksg.solvers.base import Solver
from sksg.solvers.newton import Newton
from sksg.solvers.saga import SAGA
from sksg.solvers.scale_free import ScaleFree
from sksg.solvers.sdca import SDCA
from sksg.solvers.sgd import SGD


class Job(NamedTuple):
    network: bool
    loss: Loss
    only_l2: bool
    wants_sgd: bool
    """Whether a step, a schedule, a batch size or averaging is set."""
    streaming: bool
    early_stopping: bool
    one_go: bool
    """Whether the fit starts from zero and has the budget to converge."""
    shape: tuple[int, int]
    sparse: bool
    row_by_row: bool
    """Whether the problem offers single-row methods."""


def choose(job: Job) -> Solver:
    if job.network:
        return Adam()
    if job.streaming and not job.wants_sgd:
        return ScaleFree() if job.row_by_row else AdaGrad()
    if job.wants_sgd or not job.loss.has_optimum:
        return SGD()
    if job.early_stopping:
        return SAGA() if job.loss.smooth else SGD()
    n_rows, n_features = job.shape
    if job.row_by_row and job.sparse and job.one_go and job.only_l2 and SDCA.takes_loss(job.loss):
        if not job.loss.smooth:
            # A narrow problem's Hessian is cheap, so Newton's method is never far behind.
            return SDCA() if n_features > 2000 else SDCA(patience=10)
        if n_features > max(2000, 2 * n_rows):
            return SDCA()
    return Newton()
