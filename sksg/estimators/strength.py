"""What `alpha="auto"` stands for in one call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sksg.backends import held_out_estimate
from sksg.core.penalty import Penalty
from sksg.core.problem import Array
from sksg.core.scaling import Scaler
from sksg.estimators.parameters import AUTOMATIC_WIDTH, Method
from sksg.estimators.progress import Progress
from sksg.fitting.strength.choosing import Choice, Chooser
from sksg.fitting.strength.cross_validation import Fold, cross_validated
from sksg.fitting.strength.path import Path
from sksg.fitting.strength.search import alpha_at, level_of
from sksg.formulas.strength import closed_form

_STRONGEST = 10  # Times the features' total variance, which bounds the curvature: the model is then flat.
_FIRST_TRIAL = 2  # Times the closed form. A stronger penalty is quicker to fit.
_ROWS_FOR_SPLITS = 1000  # Cross-validation starts as for this many, so that weights act as repeated rows do.


def alpha_key(loss: str, penalty: Penalty) -> list[Any]:
    """Return the settings under which an earlier call's `alpha_` holds."""
    return [loss, round(penalty.l1 / (penalty.l1 + penalty.l2), 9)] if penalty else []


def inherited_alpha(earlier: Progress | None, method: Method) -> float | None:
    holds = earlier and earlier.scaler.feature_moments
    return (
        earlier.alpha
        if earlier and holds and earlier.alpha_key == alpha_key(method.loss.name, method.penalty)
        else None
    )


def slope_size(method: Method) -> float:
    """Return the factor on the closed form for a loss whose slopes are small, as Huber's are."""
    loss, parameter = method.loss, method.loss_parameter
    if not loss.robust:
        return 1.0
    parameter = AUTOMATIC_WIDTH if loss.parameter == "epsilon" or parameter is None else parameter
    above, below = (abs(float(loss.function(z, 0.0, parameter)[1])) for z in (1.0, -1.0))
    return (above * below) ** 0.5


class Chosen(NamedTuple):
    alpha: float
    table: dict[str, Array]
    """`path_`."""
    path: Path


@dataclass
class Strength:
    """Of the penalty `method.penalty`, which is that of `alpha=1`."""

    method: Method
    scaler: Scaler
    n_scores: int

    def formula(self, n_rows: int, earlier: Progress | None = None) -> float:
        """After an `earlier` call, fall from its `alpha_` as the closed form falls."""
        inherited, now = inherited_alpha(earlier, self.method), self._closed_form(self.scaler, n_rows)
        if earlier and inherited:
            return now * (inherited / self._closed_form(earlier.scaler, earlier.n_rows))
        return now * slope_size(self.method)

    def search(self, path: Path, folds: Sequence[Fold], observation: Callable[[], float]) -> Chosen:
        problem, strongest = path.problem, level_of(_STRONGEST * max(self.scaler.spread()[0], 1))
        first = level_of(_FIRST_TRIAL * self.formula(_ROWS_FOR_SPLITS if folds else problem.n_rows))
        if folds:
            choice = cross_validated(folds, path, first, strongest)
        else:
            assert self.scaler.feature_moments
            n_nonzero, weight = (
                problem.n_rows * float(self.scaler.feature_moments.nonzero.sum()),
                observation(),
            )
            estimate = partial(held_out_estimate, problem, n_nonzero, weight)
            choice = Chooser(path, strongest, weight, estimate).choose(first)
        return Chosen(alpha_at(choice.level), _table(choice), path)

    def _closed_form(self, scaler: Scaler, n_rows: int) -> float:
        unit = self.method.penalty
        return closed_form(*scaler.spread(), n_rows, self.n_scores, unit.l1, unit.l2)


def _table(choice: Choice) -> dict[str, Array]:
    levels = sorted(choice.trials, reverse=True)
    losses, counts = zip(*(choice.trials[level] for level in levels), strict=True)
    return {
        "alpha": np.array(list(map(alpha_at, levels))),
        "loss": np.array(losses),
        "n_nonzero": np.array(counts),
    }
