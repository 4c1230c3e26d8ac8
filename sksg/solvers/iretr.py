"""IRETR."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from sksg.core.checks import check_number
from sksg.core.problem import Array
from sksg.solvers.base import Run
from sksg.solvers.registry import register
from sksg.solvers.restoration import Restoration, TrialStep
from sksg.solvers.trust_region import SampledObjective, norm


@register("iretr")
@dataclass(eq=False, repr=False, kw_only=True)
class IRETR(Restoration):
    """IRETR (Bellavia, Krejic and Morini, 2020): SIRTR's predecessor, with a quadratic model.

    The gradient comes from the whole trial sample and the Hessian from a part of it. Steihaug's
    conjugate gradients minimise the model within the radius. `eta0` is the first radius, by default 10.

    Unlike the paper, a whole sample stays whole, the radius grows only after a very good step, the
    Hessian sample has a least size, and the fit stops by the estimator's `tol`.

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
    hessian_share : float, default=0.1
        The part of the trial sample that gives the Hessian.
    min_hessian_size : int, default=200
        The Hessian takes at least this many of the trial sample's rows.
    cg_tol : float, default=1e-3
        The relative residual that ends the conjugate gradients.
    cg_max_iter : int, default=100
    theta : float, default=0.9
        The objective's first weight in the merit.
    eta_1 : float, default=0.1
        The share of the predicted fall that a step needs to be accepted.
    eta_growth : float, default=0.75
        The share that it needs to widen the radius.
    growth : float, default=2
    cut : float, default=0.5
        What rejection multiplies the radius by.
    max_radius : float, default=100
    min_radius : float, default=1e-12
        The fit ends below it.
    gradient_tol : float, default=0
        The fit ends once `|g|` on all rows is no larger.
    """

    hessian_share: float = 0.1
    min_hessian_size: int = 200
    cg_tol: float = 1e-3
    cg_max_iter: int = 100
    eta_growth: float = 0.75

    first_radius = 10.0

    def check(self) -> None:
        super().check()
        check_number("hessian_share", self.hessian_share, "(0, 1]")
        check_number("min_hessian_size", self.min_hessian_size, "[1, inf)", integer=True)
        check_number("cg_tol", self.cg_tol, "[0, 1)")
        check_number("cg_max_iter", self.cg_max_iter, "[1, inf)", integer=True)
        check_number("eta_growth", self.eta_growth, "(0, 1)")

    def step(
        self, samples: SampledObjective, run: Run, x: Array, rows: Array | None, radius: float
    ) -> TrialStep:
        size = samples.problem.n_rows if rows is None else len(rows)
        value, gradient = samples.value_and_gradient(x, rows)
        part = max(math.ceil(self.hessian_share * size), self.min_hessian_size)
        hessian = samples.problem.hessian(x, samples.draw(part) if rows is None else rows[:part])
        move, decrease = self._steihaug(gradient, hessian, radius)
        return TrialStep(move, value, decrease, size, norm(gradient))

    def verdict(self, step: TrialStep, actual: float, predicted: float, radius: float) -> tuple[bool, float]:
        if not actual >= self.eta_1 * predicted:
            return False, self.cut
        return True, self.growth if actual >= self.eta_growth * predicted else 1.0

    def _steihaug(
        self, gradient: Array, hessian: Callable[[Array], Array], radius: float
    ) -> tuple[Array, float]:
        """Return a step that lowers `g.s + s.Hs / 2` within the radius, and by how much."""
        move, residual, direction, decrease = 0 * gradient, gradient.copy(), -gradient, 0.0
        squared = float(gradient @ gradient)
        enough = self.cg_tol**2 * squared
        for _ in range(self.cg_max_iter):
            if not squared > enough:
                break
            product = hessian(direction)
            curvature, to_edge = float(direction @ product), _reach(move, direction, radius)
            length = squared / curvature if curvature * to_edge > squared else to_edge
            move += length * direction
            decrease += length * (squared - length * curvature / 2)
            if length == to_edge:
                break
            residual += length * product
            previous, squared = squared, float(residual @ residual)
            direction = squared / previous * direction - residual
        return move, decrease


def _reach(start: Array, direction: Array, radius: float) -> float:
    """Return the multiple of `direction` that leads from `start` to the edge of the ball."""
    along, squared = float(start @ direction), float(direction @ direction)
    room = max(radius**2 - float(start @ start), 0.0)
    return (math.sqrt(along**2 + squared * room) - along) / squared
