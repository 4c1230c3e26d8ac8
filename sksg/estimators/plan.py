"""What one call is to train, once its parameters and input have been checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sksg.backends import Backend
from sksg.core.problem import Problem
from sksg.estimators.forms import Form, Model
from sksg.estimators.parameters import NOISY_TOLERANCE, Method, Parameters
from sksg.estimators.progress import Progress
from sksg.estimators.splits import Split
from sksg.fitting.stopping import Control
from sksg.solvers.base import NETWORK_TOLERANCE


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Training changes nothing that this holds."""

    parameters: Parameters
    backend: Backend
    method: Method
    form: Form
    regression: bool
    streaming: bool
    earlier: Progress | None
    """The state to carry on from."""
    start: Model | None
    """Coefficients and intercepts to start from, in the user's units, instead of the earlier ones."""
    earlier_objective: float
    seed: int
    is_finite: bool
    """Whether X has been checked for NaN and infinity."""
    n_jobs: int | None
    """The threads for each matrix, which may be one of many blocks."""
    splits: Sequence[Split] = ()

    @property
    def n_outputs(self) -> int:
        return self.form.n_outputs

    @property
    def stream(self) -> Progress | None:
        """The earlier state, if this call's rows add to those behind it."""
        return self.earlier if self.streaming else None

    def tolerance(self, problem: Problem) -> float | None:
        tol, solver = self.parameters.tol, self.method.solver
        if isinstance(tol, str) and not problem.is_linear:
            tol = NETWORK_TOLERANCE
        elif isinstance(tol, str):
            tol = NOISY_TOLERANCE if solver.is_noisy(problem) else solver.tolerance
        return None if self.streaming else tol

    def control(self) -> Control:
        p = self.parameters
        epochs, early_stopping = (1, False) if self.streaming else (p.max_iter, p.early_stopping)
        return Control(
            epochs,
            p.n_iter_no_change,
            early_stopping,
            p.exact_history,
            bool(p.verbose),
            p.warm_start and not self.streaming,
        )


def first_seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**62))
    return int(check_random_state(random_state).randint(2**62, dtype=np.int64))
