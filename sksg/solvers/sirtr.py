"""SIRTR."""

import math
from dataclasses import dataclass

from sksg.core.checks import check_flag, check_number
from sksg.core.problem import Array
from sksg.solvers.base import Run
from sksg.solvers.registry import register
from sksg.solvers.restoration import Restoration, TrialStep
from sksg.solvers.trust_region import SampledObjective, Trial, norm, size_for


@register("sirtr")
@dataclass(eq=False, repr=False, kw_only=True)
class SIRTR(Restoration):
    """SIRTR (Bellavia, Krejic, Morini and Rebegoldi, 2021): a trust region with inexact restoration.

    It tries `s = -radius * g / |g|`, and accepts if a merit of objective and sample size falls by
    `eta_1` times the prediction. `eta0` is the first radius, by default 1.

    Three defaults depart from the paper. The sample starts larger and grows faster (it favours
    `restoration=1.05`); `refine` is on; and the fit stops by the estimator's `tol`, because the
    paper's rule (`stall_tol=1e-3`) depends on the scale of the loss.

    Parameters
    ----------
    first_share : float, default=0.1
        The first and least sample, as a share of the rows.
    restoration : float, default=1.2
        The factor by which an iteration offers to grow the sample.
    mu : float, default=100
        The trial sample is `mu * radius^2` rows short of that offer. This is the paper's `mu` times N.
    whole_share : float, default=0.95
        A trial sample above this share takes all rows.
    gradient_share : float, default=0.1
        The part of the trial sample that gives `g`.
    refine : bool, default=True
        Once the sample is whole, take `g` from at least `1 / radius^2` rows. Without this the
        radius collapses short of the optimum.
    theta : float, default=0.9
        The objective's first weight in the merit.
    eta_1 : float, default=0.1
    eta_2 : float, default=1e-6
        A step is rejected if `|g| < eta_2 * radius`.
    growth : float, default=2
        What acceptance multiplies the radius by.
    cut : float, default=0.5
        What rejection multiplies it by.
    max_radius : float, default=100
    min_radius : float, default=1e-12
        The fit ends below it.
    gradient_tol : float, default=0
        The fit ends once `|g|` on all rows is no larger.
    stall_tol : float or None, default=None
        The fit ends once accepted steps have changed the objective `f` by at most
        `stall_tol * (f + 1)` each, for `stall_passes` in a row.
    stall_passes : float, default=6
        Counted as the paper does: the rows of each trial sample and gradient sample, over N.
    """

    gradient_share: float = 0.1
    refine: bool = True
    eta_2: float = 1e-6
    stall_tol: float | None = None
    stall_passes: float = 6.0

    tolerance = 1e-3

    def check(self) -> None:
        super().check()
        check_number("gradient_share", self.gradient_share, "(0, 1]")
        check_flag("refine", self.refine)
        check_number("eta_2", self.eta_2)
        check_number("stall_tol", self.stall_tol, also=(None,))
        check_number("stall_passes", self.stall_passes, "(0, inf)")

    def step(
        self, samples: SampledObjective, run: Run, x: Array, rows: Array | None, radius: float
    ) -> TrialStep:
        n = samples.problem.n_rows
        whole = run.state["size"] == n
        size = math.ceil(self.gradient_share * (n if rows is None else len(rows)))
        if run.streaming:
            size = n
        elif whole and self.refine:
            size = max(size, size_for(radius, n))
        gradient = samples.value_and_gradient(x, samples.draw(size) if rows is None else rows[:size])[1]
        slope = norm(gradient)
        value = run.state["stored"] if whole else samples.value(x, rows)
        return TrialStep(-radius / (slope or 1.0) * gradient, value, radius * slope, size, slope)

    def verdict(self, step: TrialStep, actual: float, predicted: float, radius: float) -> tuple[bool, float]:
        accepted = actual >= self.eta_1 * predicted and step.gradient_norm >= self.eta_2 * radius
        return accepted, self.growth if accepted else self.cut

    def iterate(self, samples: SampledObjective, run: Run, x: Array, radius: float) -> Trial:
        state, before = run.state, run.state.get("stored", math.inf)
        trial = super().iterate(samples, run, x, radius)
        if self.stall_tol is None or trial.x is None:
            return trial
        work = (trial.sample_size + trial.details["gradient_size"]) / samples.problem.n_rows
        still = abs(trial.value - before) <= self.stall_tol * (before + 1) < math.inf
        state["stalled"] = state.get("stalled", 0.0) + work if still else 0.0
        return trial._replace(last=state["stalled"] >= self.stall_passes)
