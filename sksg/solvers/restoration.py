"""Inexact restoration, which SIRTR and IRETR share: the sample size is a constraint, met by degrees."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from sksg.core.checks import check_number
from sksg.core.problem import Array, Problem
from sksg.solvers.base import Run
from sksg.solvers.trust_region import SampledObjective, Trial, TrustRegion


class TrialStep(NamedTuple):
    """A step, from a model of the objective on the trial sample."""

    move: Array
    value: float
    """The objective on that sample before the step."""
    decrease: float
    """How much the model expects it to fall."""
    gradient_size: int
    gradient_norm: float


@dataclass(eq=False, repr=False, kw_only=True)
class Restoration(TrustRegion):
    """Judges a step by the merit `theta * f_M + (1 - theta) * (N - M) / N`, for a sample of `M` rows."""

    first_share: float = 0.1
    restoration: float = 1.2
    mu: float = 100.0
    whole_share: float = 0.95
    theta: float = 0.9
    max_radius: float = 100.0

    def check(self) -> None:
        super().check()
        check_number("first_share", self.first_share, "(0, 1]")
        check_number("restoration", self.restoration, "(1, inf)")
        check_number("mu", self.mu)
        check_number("whole_share", self.whole_share, "(0, 1]")
        check_number("theta", self.theta, "(0, 1)")

    def step(
        self, samples: SampledObjective, run: Run, x: Array, rows: Array | None, radius: float
    ) -> TrialStep:
        raise NotImplementedError

    def verdict(self, step: TrialStep, actual: float, predicted: float, radius: float) -> tuple[bool, float]:
        """Return whether to accept the step, and the factor on the radius."""
        raise NotImplementedError

    def forget_rows(self, problem: Problem, run: Run) -> None:
        state = run.state
        same = not run.streaming and state.get("n_rows") == problem.n_rows
        if same and state.get("size") == problem.n_rows:
            # A value from other data would be a bar that no step can meet.
            same = math.isclose(problem.value(run.x), state["stored"], rel_tol=1e-9)
        if not same:
            for name in ("size", "stored", "theta", *(() if run.streaming else ("radius",))):
                state.pop(name, None)

    def iterate(self, samples: SampledObjective, run: Run, x: Array, radius: float) -> Trial:
        n, state = samples.problem.n_rows, run.state
        first = n if run.streaming else math.ceil(self.first_share * n)
        if "size" not in state:
            state.update(size=first, stored=samples.value(x, samples.draw(first)), theta=self.theta)
        size, stored, theta = state["size"], state["stored"], state["theta"]

        restored = min(n, math.ceil(self.restoration * size))
        trial_size = n if size == n else math.ceil(restored - self.mu * radius**2)
        trial_size = (
            restored if trial_size < first else n if trial_size > self.whole_share * n else trial_size
        )
        rows = samples.draw(trial_size)
        step = self.step(samples, run, x, rows, radius)

        # `stored` is from the previous sample and `step.value` from this one. Either alone stalls.
        gain, progress = stored - step.value + step.decrease, (restored - size) / n
        if progress and theta * gain + (1 - theta) * progress < self.eta_1 * progress:
            theta = state["theta"] = min(theta, (1 - self.eta_1) * progress / (progress - gain))
        predicted = theta * gain + (1 - theta) * progress
        there = x + step.move
        after = samples.value(there, rows, with_gradient=step.gradient_size == n)
        actual = theta * (stored - after) + (1 - theta) * (trial_size - size) / n

        accepted, factor = self.verdict(step, actual, predicted, radius)
        stationary = size == step.gradient_size == n and step.gradient_norm <= self.gradient_tol
        accepted = accepted and not stationary
        if accepted:
            state.update(size=trial_size, stored=after)
        details = {"gradient_size": step.gradient_size, "theta": theta, "predicted": predicted}
        return Trial(there if accepted else None, state["stored"], factor, trial_size, details, stationary)
