"""Schedules that do not depend on how the fit goes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sksg.core.checks import check_number
from sksg.core.problem import Array
from sksg.schedules.base import Feedback, Schedule


@dataclass(eq=False, repr=False)
class Constant(Schedule):
    """Every step is `eta0`."""


@dataclass(eq=False, repr=False)
class InvScaling(Schedule):
    """Step `t`, counted from 1, is `eta0 / t ** power_t`.

    Parameters
    ----------
    power_t : float or None, default=None
        None takes the estimator's `power_t`.
    """

    power_t: float | None = None

    inherits = ("power_t",)

    def check(self) -> None:
        check_number("power_t", self.power_t, "(-inf, inf)")

    def steps(self, level: float, t: int, count: int, batch_size: int) -> Array:
        assert self.power_t is not None
        sizes = np.arange(t + 1.0, t + count + 1)
        # Square roots are several times quicker than a general power.
        if self.power_t in (0.25, 0.5):
            np.sqrt(sizes if self.power_t == 0.5 else np.sqrt(sizes, out=sizes), out=sizes)
        else:
            sizes **= self.power_t
        return np.divide(level, sizes, out=sizes)


@dataclass(eq=False, repr=False)
class Optimal(Schedule):
    """Step `t`, counted from 0, is `1 / (alpha (t + t0))`, with `t0` such that the first is `eta0`.

    Parameters
    ----------
    alpha : float or None, default=None
        The objective's strong convexity. None takes the estimator's `alpha`.
    """

    alpha: float | None = None

    inherits = ("alpha",)

    def check(self) -> None:
        if self.alpha == 0:
            raise ValueError(
                "learning_rate='optimal' divides by alpha, which is 0. Use alpha > 0, or "
                "learning_rate='invscaling'."
            )
        check_number("alpha", self.alpha, "(0, inf)")

    def steps(self, level: float, t: int, count: int, batch_size: int) -> Array:
        assert self.alpha is not None
        return 1 / (self.alpha * np.arange(t, t + count, dtype=float) + 1 / level)


@dataclass(eq=False, repr=False)
class Exponential(Schedule):
    """Epoch `k`, counted from 0, steps by `eta0 * rate ** k`. It can freeze short of the optimum.

    Parameters
    ----------
    rate : float, default=0.95
    """

    rate: float = 0.95

    def check(self) -> None:
        check_number("rate", self.rate, "(0, 1]")

    def after_epoch(self, memory: dict[str, Any], feedback: Feedback) -> None:
        memory["factor"] *= self.rate
