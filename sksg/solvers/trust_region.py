"""What the trust-region methods share: the radius, the budget in row evaluations, the record."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from sksg.core.checks import check_number
from sksg.core.problem import Array, Problem
from sksg.formulas.losses import Loss
from sksg.schedules import Constant, Schedule
from sksg.solvers.base import Epoch, Iteration, Run, Solver


class Trial(NamedTuple):
    """The outcome of one iteration."""

    x: Array | None
    """The accepted point, or None."""
    value: float
    """The estimate of the objective where the iteration ends."""
    radius_factor: float
    sample_size: int
    details: dict[str, float]
    last: bool = False


class SampledObjective:
    """Evaluates the objective on samples, and never twice on all rows at one point.

    Points are told apart by identity, so they must not be changed in place.
    """

    def __init__(self, problem: Problem, run: Run) -> None:
        self.problem, self._run = problem, run
        self._known: list[tuple[Array, float, Array]] = []

    def draw(self, size: int) -> Array | None:
        return self._run.sample(self.problem.n_rows, size) if size < self.problem.n_rows else None

    def value(self, x: Array, rows: Array | None, with_gradient: bool = False) -> float:
        """`with_gradient` is for a point whose gradient on all rows is wanted next, from the same pass."""
        if rows is None and (with_gradient or any(x is point for point, _, _ in self._known)):
            return self.value_and_gradient(x, None)[0]
        return self.problem.value(x, rows)

    def value_and_gradient(self, x: Array, rows: Array | None) -> tuple[float, Array]:
        if rows is not None:
            return self.problem.value_and_gradient(x, rows)
        entry = next((entry for entry in self._known if entry[0] is x), None)
        entry = entry or (x, *self.problem.value_and_gradient(x))
        self._known = [*(other for other in self._known[-1:] if other is not entry), entry]
        return entry[1:]


@dataclass(eq=False, repr=False, kw_only=True)
class TrustRegion(Solver):
    """A method that tries a step within a radius, and then widens or narrows the radius."""

    max_radius: float
    min_radius: float = 1e-12
    growth: float = 2.0
    cut: float = 0.5
    eta_1: float = 0.1
    gradient_tol: float = 0.0

    first_radius: ClassVar[float] = 1.0
    takes_schedule = False
    takes_batches = False
    takes_l1 = False
    reports_iterations = True

    def check(self) -> None:
        check_number("max_radius", self.max_radius, "(0, inf)")
        check_number("min_radius", self.min_radius, f"(0, {self.max_radius})")
        check_number("growth", self.growth, "[1, inf)")
        check_number("cut", self.cut, "(0, 1)")
        check_number("eta_1", self.eta_1, "(0, 1)")
        check_number("gradient_tol", self.gradient_tol)

    @classmethod
    def takes_loss(cls, loss: Loss) -> bool:
        return loss.smooth

    def default_schedule(self, problem: Problem, step_is_given: bool, streaming: bool) -> Schedule:
        return Constant()

    def first_step(self, problem: Problem, run: Run) -> float:
        return self.first_radius

    def iterate(self, samples: SampledObjective, run: Run, x: Array, radius: float) -> Trial:
        """Try one step from `x`. The method's own state goes in `run.state`."""
        raise NotImplementedError

    def forget_rows(self, problem: Problem, run: Run) -> None:
        """Drop what `run.state` holds about rows, unless they are still the same."""

    def epochs(self, problem: Problem, run: Run) -> Iterator[Epoch | Iteration]:
        n, state, x, samples = problem.n_rows, run.state, run.x.copy(), SampledObjective(problem, run)
        self.forget_rows(problem, run)
        if state.get("radius", 0.0) < self.min_radius:
            state["radius"] = run.pace.level
        if run.streaming or state.get("n_rows") != n:
            state.update(n_rows=n, spent=0)
        if run.streaming:
            # Every chunk accepts a step towards its own optimum, so the radius has to fall by rule.
            state["rows"] = state.get("rows", 0) + n
            state["radius"] = min(state["radius"], run.pace.level * math.sqrt(n / state["rows"]))
        while True:
            moved = False
            while state["spent"] < n:
                before, radius = problem.evaluations, state["radius"]
                trial = self.iterate(samples, run, x, radius)
                if trial.x is not None:
                    x, moved = trial.x, True
                    run.move(x, trial.sample_size)
                state["spent"] += problem.evaluations - before
                state["radius"] = min(radius * trial.radius_factor, self.max_radius)
                state.update(value=trial.value, sample_size=trial.sample_size)
                details = {"radius": radius, "accepted": trial.x is not None, **trial.details}
                yield Iteration(trial.value, radius, trial.sample_size, details)
                if trial.last or state["radius"] < self.min_radius:
                    state["spent"] = 0
                    yield Epoch(trial.value, radius, trial.sample_size, moved=moved)
                    return
            # An iteration that overran pays for it out of the next epochs.
            state["spent"] -= n
            gap = None if state["sample_size"] == n else math.inf
            yield Epoch(state["value"], state["radius"], state["sample_size"], gap, moved)


def norm(vector: Array) -> float:
    return math.sqrt(float(vector @ vector))


def size_for(radius: float, n: int) -> int:
    """Return the sample size whose error is in proportion to the radius."""
    return n if radius * radius * n <= 1 else math.ceil(1 / radius**2)
