"""How much of the Hessian to build, and how long to keep it.

Costs are estimated from sizes and counted work, never timed, so the same call makes the same choices.
"""

from sksg.core.algebra import Operator
from sksg.core.curvature import Curvature, Detail, Evaluation
from sksg.core.problem import Problem
from sksg.solvers.newton.matrix import MatrixModel
from sksg.solvers.newton.products import ConjugateGradientModel
from sksg.solvers.newton.working_set import WorkingSetModel

Model = MatrixModel | ConjugateGradientModel | WorkingSetModel

MAX_MATRIX = 2048**2  # Numbers in the whole Hessian, and half of those in its blocks.
_PASSES_PER_SOLVE = 12  # What conjugate gradients typically take, and so what a matrix may cost.
_NEGLIGIBLE_SECONDS = 2e-3  # Any matrix that is this cheap is built.
_STEPS_PER_BLOCKS = 3  # As a preconditioner, blocks serve several steps, so they may cost that much more.
_WORK_PER_BUILD = 2  # So a third of the time, at most, goes to preconditioners.
_ABOUT_A_PASS = 1.1


class HessianReuse:
    """Holds the quadratic model: a matrix until it is `due`, a preconditioner until it is amortised."""

    def __init__(self, problem: Problem, curvature: Curvature) -> None:
        self._problem, self._curvature = problem, curvature
        self.model: Model | None = None
        self.due = True
        self.fresh = False
        """Whether the second derivatives are those of the current point."""
        self.n_rows = problem.n_rows
        """The rows in use."""
        self._detail, self._built_at = Detail.DIAGONAL, 0
        self._affordable = max(_PASSES_PER_SOLVE * curvature.cost(), _NEGLIGIBLE_SECONDS)

    @property
    def matrix(self) -> MatrixModel | None:
        return self.model if isinstance(self.model, MatrixModel) else None

    def current(self, here: Evaluation, damping: float) -> Model:
        if self.due or not self.matrix:
            self._curvature.measure(here, damping)
            self.fresh, self.due = True, False
            self._rebuild(self.choose_detail())
        assert self.model
        return self.model

    def as_matrix(self, here: Evaluation, damping: float, exact: bool) -> MatrixModel:
        """Use the whole matrix from now on. If `exact`, it is that of this point and of every row."""
        current = self._curvature.is_exact() and (self.fresh or self._problem.loss.quadratic)
        if not self.matrix or (exact and not current):
            self._curvature.measure(here, damping)
            self.model = MatrixModel(self._problem, self._curvature, exact)
            self.fresh, self.due = True, False
            self._detail, self._built_at = Detail.MATRIX, self._problem.evaluations
        assert self.matrix
        return self.matrix

    def preconditioner(self) -> Operator | None:
        """Return the model's approximate inverse, unless L1 makes it one of other coordinates."""
        model = self.model
        if self._problem.l1 or model is None or isinstance(model, WorkingSetModel):
            return None
        return model.preconditioner() if isinstance(model, MatrixModel) else model.precondition

    def follow_penalty(self) -> None:
        if self.matrix:
            self.matrix.follow_penalty()
        else:
            self.model = None

    def choose_detail(self) -> Detail:
        problem, curvature = self._problem, self._curvature
        size = problem.n_parameters**2
        if self._detail is Detail.MATRIX or (
            size <= MAX_MATRIX and curvature.cost(Detail.MATRIX) <= self._affordable
        ):
            return Detail.MATRIX
        fits = not problem.l1 and size / curvature.n_outputs <= 2 * MAX_MATRIX
        pays = fits and curvature.cost(Detail.BLOCKS) <= _STEPS_PER_BLOCKS * self._affordable
        return Detail.BLOCKS if pays else self._detail

    def note_solve(self, evaluations_before: int) -> None:
        """A slow inner solve shows that more of the Hessian would pay."""
        self._affordable = max(self._affordable, self._seconds_since(evaluations_before))

    def is_cheap(self) -> bool:
        """Return whether a new matrix costs no more than the pass of one more step."""
        return self._curvature.cost(self._detail) < _ABOUT_A_PASS * self._curvature.cost()

    def is_amortised(self, times: float) -> bool:
        """Return whether the work since the model was built is this many times its cost."""
        return self._seconds_since(self._built_at) >= times * self._curvature.cost(self._detail)

    def _rebuild(self, detail: Detail) -> None:
        problem, curvature = self._problem, self._curvature
        if (
            detail is not Detail.MATRIX
            and self.model
            and detail == self._detail
            and not self.is_amortised(_WORK_PER_BUILD)
        ):
            return
        self.model = None  # Frees the old one first.
        if detail is Detail.MATRIX:
            self.model = MatrixModel(problem, curvature)
        elif problem.l1:
            self.model = WorkingSetModel(problem, curvature)
        else:
            self.model = ConjugateGradientModel(problem, curvature, detail)
        self._detail, self._built_at = detail, problem.evaluations

    def _seconds_since(self, evaluations: int) -> float:
        return (self._problem.evaluations - evaluations) / self.n_rows * self._curvature.cost()
