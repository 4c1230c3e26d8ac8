"""The line search of `sgd`, which runs inside a sweep."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sksg.compiling.inlining import inlined
from sksg.core.checks import check_flag, check_number
from sksg.core.problem import Array
from sksg.core.sweep import Length
from sksg.schedules.base import Feedback
from sksg.schedules.reactive import Annealed
from sksg.schedules.searches import LineSearch


@inlined
def armijo_length(
    last: float,
    offered: float,
    value: float,
    squared_norm: float,
    tried: float,
    trials: int,
    constants: tuple,
) -> tuple[float, bool]:
    growth, cut, sufficient = constants[0], constants[1], constants[2]
    max_trials, fallback, least_norm = constants[3], constants[4], constants[5]
    if trials == 0:
        flat = squared_norm <= least_norm * least_norm
        return (0.0 if flat else min(last * growth, offered)), flat
    if tried <= value - sufficient * last * squared_norm:
        return last, True
    return (last * cut if trials < max_trials else min(last, fallback)), trials >= max_trials


@dataclass(eq=False, repr=False)
class StochasticArmijo(LineSearch, Annealed):
    """Armijo's search on each batch (Vaswani and others, 2019): `learning_rate="armijo"` for `sgd`.

    The step starts at `eta0` and grows by `growth` per epoch, a little before each search. It is
    cut until `f(x - step g) <= f(x) - sufficient * step * |g|^2` on the batch. The automatic batch
    has 64 rows.

    That converges only if the model can fit every row. So, unlike the paper, with `eta0="auto"`
    the step stays below an "annealed" ceiling, which starts at `10 / L` for a batch's smoothness `L`.

    Parameters
    ----------
    growth : float, default=2
    cut : float, default=0.9
    sufficient : float, default=0.1
    max_step : float or None, default=None
    max_trials : int, default=100
    fallback : float, default=1e-6
        The step after `max_trials` failures, unless the last trial was shorter.
    least_norm : float, default=1e-8
        A batch whose `|g|` is no larger is skipped.
    anneal : bool or None, default=None
        Whether the ceiling applies. None means only with `eta0="auto"`.
    rows : float, default=2000
        The ceiling's `Annealed.rows`.
    """

    growth: float = 2.0
    cut: float = 0.9
    sufficient: float = 0.1
    max_step: float | None = None
    max_trials: int = 100
    fallback: float = 1e-6
    least_norm: float = 1e-8
    anneal: bool | None = None

    inherits = ("anneal",)

    def check(self) -> None:
        super().check()
        check_number("growth", self.growth, "[1, inf)")
        check_number("cut", self.cut, "(0, 1)")
        check_number("sufficient", self.sufficient, "(0, 1)")
        check_number("max_step", self.max_step, "(0, inf)", also=(None,))
        check_number("max_trials", self.max_trials, "[1, inf)", integer=True)
        check_number("fallback", self.fallback)
        check_number("least_norm", self.least_norm)
        check_flag("anneal", self.anneal)

    def length(self, share: float) -> Length:
        """Return the rule for batches that are this share of the rows."""
        constants = self.cut, self.sufficient, self.max_trials, self.fallback, self.least_norm
        return Length(armijo_length, (self.growth**share, *constants), searches=True)

    def steps(self, level: float, t: int, count: int, batch_size: int) -> Array:
        ceiling = super().steps(level, t, count, batch_size) if self.anneal else np.array([math.inf])
        return np.minimum(ceiling, self.max_step or 1e150)

    def after_epoch(self, memory: dict[str, Any], feedback: Feedback) -> None:
        super().after_epoch(memory, feedback)
        if not self.anneal:
            memory["factor"] = 1.0

    def can_lower_noise(self, memory: dict[str, Any]) -> bool:
        return bool(self.anneal) and super().can_lower_noise(memory)
