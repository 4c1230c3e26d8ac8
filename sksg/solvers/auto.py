"""What `solver="auto"` stands for."""

from typing import NamedTuple

from sksg.core.penalty import Penalty
from sksg.core.problem import can_keep_scores
from sksg.formulas.losses import Loss
from sksg.solvers.adagrad import AdaGrad
from sksg.solvers.adam import Adam
from sksg.solvers.base import Solver
from sksg.solvers.newton.solver import Newton
from sksg.solvers.saga import SAGA
from sksg.solvers.scale_free import ScaleFree
from sksg.solvers.sdca import SDCA
from sksg.solvers.sgd import SGD
from sksg.solvers.svrg import SVRG


class Job(NamedTuple):
    network: bool
    loss: Loss
    penalty: Penalty
    wants_sgd: bool
    """Whether a step, a schedule, a batch size or averaging is set."""
    streaming: bool
    early_stopping: bool
    one_go: bool
    """Whether the fit starts from zero and has the budget to converge."""
    shape: tuple[int, int, int]
    """Rows, features and outputs."""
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
    table_fits = can_keep_scores(job.shape[0], job.shape[2])  # SAGA and SDCA keep each row's slopes.
    if job.early_stopping:
        return SGD() if not job.loss.smooth else SAGA() if table_fits else SVRG()
    dual = job.row_by_row and job.one_go and table_fits and job.penalty and SDCA.takes_loss(job.loss)
    return (_dual(job) if dual else None) or Newton()


def _dual(job: Job) -> SDCA | None:
    """Return SDCA where the Hessian is too large to hold, and slow to do without."""
    n_rows, n_features, n_outputs = job.shape
    if not job.loss.smooth and n_features > min(2000, max(200, n_rows / 10)):
        return SDCA()
    if job.penalty.l1:
        broad = n_outputs > 1 or (job.sparse and job.penalty.l2)  # Otherwise few weights are in play.
        return SDCA() if broad and n_features * n_outputs > min(2000, max(500, 2 * n_rows)) else None
    if job.sparse and not job.loss.smooth:
        return SDCA(patience=10)  # A narrow problem's Hessian is cheap, so Newton is never far behind.
    return SDCA() if job.sparse and n_features > max(2000, 2 * n_rows) else None
