"""STORM."""

from dataclasses import dataclass

from sksg.core.checks import check_flag, check_number
from sksg.core.problem import Array
from sksg.solvers.base import Run
from sksg.solvers.registry import register
from sksg.solvers.trust_region import SampledObjective, Trial, TrustRegion, norm, size_for


@register("storm")
@dataclass(eq=False, repr=False, kw_only=True)
class STORM(TrustRegion):
    """STORM (Chen, Menickelly and Scheinberg, 2018): a trust region over random linear models.

    Iteration `k` draws samples of `max(rows_per_iteration * k + n_parameters + 1, 1 / radius^2)`
    rows. It tries `s = -radius * g / |g|`, and accepts if the objective, on two further samples,
    falls by `eta_1 * radius * |g|`. `eta0` is the first radius, by default 1.

    Unlike the paper, it stops by the estimator's `tol`, and reuses what it knows of all rows.

    Parameters
    ----------
    rows_per_iteration : int, default=100
    eta_1 : float, default=0.1
    eta_2 : float, default=1e-3
        A step is rejected untried if `|g| < eta_2 * radius`.
    paired : bool, default=False
        Compare the two points on one sample, which is less noisy.
    growth : float, default=2
        What acceptance multiplies the radius by.
    cut : float, default=0.5
        What rejection multiplies it by.
    max_radius : float, default=10
    min_radius : float, default=1e-12
        The fit ends below it.
    gradient_tol : float, default=0
        The fit ends once `|g|` on all rows is no larger.
    """

    rows_per_iteration: int = 100
    eta_2: float = 1e-3
    paired: bool = False
    max_radius: float = 10.0

    tolerance = 1e-3

    def check(self) -> None:
        super().check()
        check_number("rows_per_iteration", self.rows_per_iteration, integer=True)
        check_number("eta_2", self.eta_2)
        check_flag("paired", self.paired)

    def iterate(self, samples: SampledObjective, run: Run, x: Array, radius: float) -> Trial:
        n, k = samples.problem.n_rows, run.state.get("k", 0)
        run.state["k"] = k + 1
        size = min(n, max(int(self.rows_per_iteration) * k + len(x) + 1, size_for(radius, n)))
        value, gradient = samples.value_and_gradient(x, samples.draw(size))
        slope = norm(gradient)
        stationary = size == n and slope <= self.gradient_tol
        if stationary or not slope or slope < self.eta_2 * radius:
            return Trial(None, value, self.cut, size, {}, last=stationary)

        there, rows = x - radius / slope * gradient, samples.draw(size)
        before = samples.value(x, rows)
        after = samples.value(there, rows if self.paired else samples.draw(size), with_gradient=True)
        if before - after >= self.eta_1 * radius * slope:
            return Trial(there, after, self.growth, size, {})
        return Trial(None, before, self.cut, size, {})
