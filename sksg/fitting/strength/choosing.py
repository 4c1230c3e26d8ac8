"""Choose the strength by an estimate of the held-out loss that needs no further fits to other rows.

With many rows per parameter, one Hessian prices every strength. Otherwise each strength is fitted, and the
effect of leaving out each row is estimated.
"""

from collections.abc import Callable
from typing import NamedTuple

from sksg.core.curvature import Evaluation, HeldOutEstimate
from sksg.fitting.strength.path import Path
from sksg.fitting.strength.quadratic import QuadraticEstimate
from sksg.fitting.strength.search import WEAKEST, Search, Trial, unusual_decades
from sksg.solvers.newton.reuse import MAX_MATRIX

# The most by which the held-out loss may exceed the training loss, as a share of it, for one Hessian to do.
_MOST_OPTIMISM, _MOST_QUADRATIC_OPTIMISM = 0.15, 0.4
_NEAR = 0.02  # A change of the loss, as a share of it, that the quadratic model can be trusted with.
_MOST_MODELS = 10
# Up to these multiply-adds and rows, that Hessian uses every row, whatever the form of X. With more rows, the
# strengths that a sample could confuse give the same model.
_EXACT_WORK, _EXACT_ROWS = 1e9, 2**17
_NEGLIGIBLE = 0.02  # Of one parameter's effect on the held-out loss.
# Each unusual decade must gain a share of the loss or some parameters' worth.
_CAUTIOUS_SHARE, _CAUTIOUS_PARAMETERS = 0.05, 3
_OVERSTATED = 10  # The factor by which the noise must have been overstated, for a walk to go on.
_PERFECT = 1e-13  # Of the all-zero model's objective.


class Choice(NamedTuple):
    level: int
    trials: dict[int, Trial]


class Chooser:
    """`observation` is as for `Curvature.dispersion`. `leave_one_out` prepares that estimate."""

    def __init__(
        self,
        path: Path,
        levels: tuple[int, int],
        observation: float,
        leave_one_out: Callable[[], HeldOutEstimate],
        uneven: bool,
    ) -> None:
        """`levels` are the first to try and the strongest. `uneven` rows differ too much to be averaged."""
        self._path, self._problem, (self._first, self._strongest) = path, path.problem, levels
        self._observation, self._leave_one_out, self._uneven = observation, leave_one_out, uneven
        self._per_parameter = 0.0
        """What a parameter adds to the held-out loss, by the latest residuals."""

    def choose(self) -> Choice:
        level = self._first
        for _ in range(_MOST_MODELS):
            here = self._path.solve(level)
            self._measure_noise(here)
            if not self._has_many_rows(here):
                return self._by_leaving_out(level, here)
            search, estimate = self._by_hessian(level, here)
            change = abs(estimate.training_loss[search.best] - here.loss)
            before, level = level, search.conclude()
            if self._problem.loss.quadratic or level == before or change <= _NEAR * self._size(here):
                break
        return Choice(level, search.trials)

    def _size(self, here: Evaluation) -> float:
        return min(here.loss, self._path.ceiling)

    def _measure_noise(self, here: Evaluation) -> None:
        squares, curvature = self._path.curvature.dispersion(here, self._observation)
        dispersion = squares / curvature if curvature > 0 else 0.0
        if self._problem.loss.targets == "classes":  # Separable classes show no noise in the training rows.
            dispersion = max(dispersion, min(1.0, self._observation))
        self._per_parameter = dispersion / self._problem.n_rows

    def _has_many_rows(self, here: Evaluation) -> bool:
        problem = self._problem
        most = _MOST_QUADRATIC_OPTIMISM if problem.loss.quadratic else _MOST_OPTIMISM
        optimism = self._per_parameter * problem.n_parameters
        return self._has_matrix() and not self._uneven and optimism <= most * self._size(here)

    def _has_matrix(self) -> bool:
        size = self._problem.n_parameters
        return size**2 <= MAX_MATRIX and size < self._problem.n_rows * self._path.curvature.n_outputs

    def _walked(self, criterion: Callable[[int], Trial], level: int, weakest: int = WEAKEST) -> Search:
        search = Search(criterion, self._strongest, bool(self._path.unit.l1), 0.0, self._caution, weakest)
        while True:
            search.negligible = max(_NEGLIGIBLE * self._per_parameter, _PERFECT * self._path.ceiling)
            search.walk(level)
            # The first residuals may be mostly the penalty's bias. Held-out errors bound the noise.
            level, most = search.best, 2 * search.trials[search.best].loss / self._problem.n_rows
            if not (self._problem.loss.quadratic and _OVERSTATED * most < self._per_parameter):
                return search
            self._per_parameter = most

    def _caution(self, level: int, loss: float) -> float:
        """Huge weights stake much on rows that are rarer than the sample can show, so they must gain more."""
        gain = min(_CAUTIOUS_SHARE * loss, _CAUTIOUS_PARAMETERS * self._per_parameter)
        return gain * unusual_decades(self._first, level)

    def _by_hessian(self, level: int, here: Evaluation) -> tuple[Search, QuadraticEstimate]:
        problem, steps = self._problem, self._path.steps
        exact = problem.n_rows <= min(_EXACT_ROWS, _EXACT_WORK / problem.n_parameters**2)
        model = steps.hessian.as_matrix(here, steps.state["damping"], exact)
        estimate = QuadraticEstimate(self._path, model, here, self._per_parameter)
        search = self._walked(estimate, level)
        # The signal may lie in the small difference of two columns, such as a start and an end time.
        if min(search.trials) > WEAKEST:
            if search.score(search.best) > search.score(WEAKEST):
                search.walk(WEAKEST)
            else:
                del search.trials[WEAKEST]  # It would stretch the path's plot over ten empty decades.
        return search, estimate

    def _by_leaving_out(self, level: int, here: Evaluation) -> Choice:
        path, estimate, first = self._path, self._leave_one_out(), level
        # On a hard margin every leverage is nearly 1, which only a matrix can tell from 1.
        while not self._has_matrix() and (rise := path.levels_to_soft_margin(here)):
            here = path.solve(first := first + rise)
        was_hard, level = first > level, first

        def criterion(level: int) -> Trial:
            nonlocal here
            here = here if level == first else path.solve(level)
            return Trial(
                estimate(path.curvature, here, path.steps.hessian.preconditioner), path.n_nonzero(here.x)
            )

        # Under a weak penalty, a row decides between local optima, which one Newton step cannot show.
        search = self._walked(
            criterion, level, first if was_hard or not self._problem.loss.convex else WEAKEST
        )
        if (far := self._beyond_the_walk(search, here)) is not None:
            search.walk(far)
        return Choice(search.conclude(), search.trials)

    def far_minimum(self, search: Search) -> int | None:
        """Return a much weaker level that a search by another criterion should try."""
        if not self._has_matrix():
            return None
        self._measure_noise(here := self._path.solve(search.best))
        return self._beyond_the_walk(search, here)

    def _beyond_the_walk(self, search: Search, here: Evaluation) -> int | None:
        """Return a much weaker level, if the Hessian shows that it gains more than overfitting can cost."""
        model, weakest = self._path.steps.hessian.matrix, min(search.trials)
        if not (model and self._has_matrix()) or weakest <= WEAKEST:
            return None
        estimate = QuadraticEstimate(self._path, model, here, 0.0)
        at_stake = 2 * self._per_parameter * self._problem.n_parameters
        if (least := estimate(WEAKEST).loss) > search.trials[search.best].loss - at_stake:
            return None
        if (gain := estimate(weakest).loss - least) <= at_stake:
            return None
        return next(
            level for level in range(weakest, WEAKEST - 1, -1) if estimate(level).loss - least < gain / 10
        )
