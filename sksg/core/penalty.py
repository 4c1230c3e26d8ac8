"""The penalty on a model's weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Array = np.ndarray

_JUST_SHORT = 1 - 1e-9  # Of a step, which may end exactly where a weight is zero and has no sign.


@dataclass(frozen=True)
class Penalty:
    """`l2 |w|^2 / 2 + l1 |w|_1`, where `w = x[:n_weights]`. Solvers treat L2 as smooth, and L1 by `prox`."""

    l1: float = 0.0
    l2: float = 0.0
    n_weights: int = 0
    """The parameters that it applies to. A problem sets this, so as to leave out its intercepts."""

    @classmethod
    def named(cls, name: str | None, alpha: float, l1_ratio: float | None) -> Penalty:
        """Read scikit-learn's parameters."""
        if name == "elasticnet" and l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
        ratio = float({"l1": 1.0, "elasticnet": l1_ratio, None: 0.0}.get(name) or 0.0)
        return cls(float(alpha) * ratio, float(alpha) * (1 - ratio)) if name else cls()

    def times(self, factor: float) -> Penalty:
        return Penalty(factor * self.l1, factor * self.l2, self.n_weights)

    def __bool__(self) -> bool:
        return bool(self.l1 or self.l2)

    def __call__(self, x: Array) -> float:
        value = self.smooth_value(x)
        return value + self.l1 * float(abs(x[: self.n_weights]).sum()) if self.l1 else value

    def smooth_value(self, x: Array) -> float:
        w = x[: self.n_weights]
        return self.l2 / 2 * float(w.dot(w))

    def add_gradient(self, gradient: Array, x: Array) -> Array:
        """Add the smooth part's gradient at `x` to `gradient`, in place. It is also its Hessian times `x`."""
        gradient[: self.n_weights] += self.l2 * x[: self.n_weights]
        return gradient

    def prox(self, x: Array, step: float) -> Array:
        """Soft-threshold `x` for a step of this size, in place."""
        if self.l1:
            w = x[: self.n_weights]
            w -= w.clip(-step * self.l1, step * self.l1)
        return x

    def along(self, x: Array, move: Array) -> Callable[[float], tuple[float, float, float, float]]:
        """Return the function of `t` that gives its rise from `x` to `x + t * move`, and its slope there.

        Those of the smooth part come first, then those of L1.
        """
        w, direction = x[: self.n_weights], move[: self.n_weights]
        across, squared = self.l2 * float(w @ direction), self.l2 * float(direction @ direction)
        if self.l1:
            w, direction = w[direction != 0], direction[direction != 0]

        def at(t: float) -> tuple[float, float, float, float]:
            smooth = t * (across + t * squared / 2), across + t * squared
            if not self.l1:
                return *smooth, 0.0, 0.0
            # A weight that keeps its sign adds its own move, which a difference would round away.
            end = w + t * direction
            rise = float(np.where(end * w > 0, np.sign(w) * t * direction, np.abs(end) - np.abs(w)).sum())
            slope = float(np.sign(w + t * _JUST_SHORT * direction) @ direction)
            return *smooth, self.l1 * rise, self.l1 * slope

        return at


def least_subgradient(x: Array, gradient: Array, l1: Array) -> Array:
    """Return the shortest subgradient under an L1 strength per parameter. It is zero at the optimum."""
    return np.where(x != 0, gradient + l1 * np.sign(x), gradient - gradient.clip(-l1, l1))
