"""What training remembers between calls, besides the fitted attributes."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sksg.core.penalty import Penalty
from sksg.core.problem import Array
from sksg.core.scaling import Scaler


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The state that a warm start or `partial_fit` carries on from. No call changes it in place.

    Every array in `x`, `average`, `solver_state` and `schedule_memory` is a parameter vector in the
    scaler's units and in saved order. The rest is numbers, strings and lists of them.
    """

    scaler: Scaler
    x: Array
    average: Array | None = None
    n_averaged: int = 0
    alpha: float = 0.0
    alpha_key: list[Any] = field(default_factory=list)
    """The settings under which `alpha` suits a later call."""
    alpha_source: str = "given"
    """Or "auto", or "cv"."""
    seed: int = 0
    draws: int = 0
    steps: int = 0
    rows_seen: int = 0
    solver_key: list[Any] = field(default_factory=list)
    """The settings under which `solver_state` holds."""
    solver_state: dict[str, Any] = field(default_factory=dict)
    schedule_key: list[Any] = field(default_factory=list)
    """The settings under which `schedule_memory` holds."""
    schedule_memory: dict[str, Any] = field(default_factory=dict)
    n_rows: int = 0
    """The rows of the training set, or of the stream so far."""
    young: bool = False
    """Whether those are the first few of a stream that started from nothing."""
    weight: float = 0.0
    """The rows' total weight."""
    baseline: float = 0.0
    """Their mean loss under the all-zero model, or 0 if that is not known."""
    experience: Array = field(default_factory=lambda: np.zeros(1))
    """Per output, an estimate of the sum of the rows' squared slopes, which sets a stream's next steps."""
    class_totals: Array | None = None
    """Their total sample weight in each class, if classes are being balanced."""
    cache: dict[str, Any] = field(default_factory=dict)
    """`Run.cache`, kept in memory for warm starts. Never saved."""
    snapshot: list[bytes] | None = None
    """A copy of the model that a stream handed to the user. Never saved."""

    @property
    def model(self) -> Array:
        return self.x if self.average is None else self.average


def alpha_key(loss: str, penalty: Penalty) -> list[Any]:
    """Return `Progress.alpha_key`."""
    return [loss, round(penalty.l1 / (penalty.l1 + penalty.l2), 9)] if penalty else []


def converted(state: dict[str, Any], convert: Any, size: int) -> dict[str, Any]:
    """Convert the parameter vectors, which have this size, and copy the rest."""
    return {
        name: convert(value) if getattr(value, "shape", None) == (size,) else deepcopy(value)
        for name, value in state.items()
    }
