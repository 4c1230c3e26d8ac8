"""Choose the strength by cross-validation, along a warm path for each split."""

from collections.abc import Callable, Sequence

import numpy as np

from sksg.core.penalty import Penalty
from sksg.core.problem import Array, Problem
from sksg.fitting.strength.choosing import Choice
from sksg.fitting.strength.path import Path
from sksg.fitting.strength.search import Search, Trial, unusual_decades

_NEGLIGIBLE = 1e-5  # Of the all-zero model's objective.
# Of the loss, that each unusual decade must gain. On separable rows, rough optima creep on without end.
_CAUTIOUS_SHARE = 2e-3

Fold = Callable[[], tuple[Problem, Problem, float]]
"""Builds a split's training problem and its held-out problem, and gives the latter's weight."""


def cross_validated(
    folds: Sequence[Fold], path: Path, first: int, strongest: int, far_minimum: Callable[[Search], int | None]
) -> Choice:
    """`path` is that of all the rows. One fold exists at a time; of the others, only optima are kept."""
    optima: list[dict[int, Array]] = [{} for _ in folds]

    def criterion(level: int) -> Trial:
        losses, weights, counts = zip(
            *(_tried(fold, path.unit, level, own) for fold, own in zip(folds, optima, strict=True)),
            strict=True,
        )
        return Trial(float(np.average(losses, weights=weights)), int(np.ceil(np.mean(counts))))

    def caution(level: int, loss: float) -> float:
        return _CAUTIOUS_SHARE * loss * unusual_decades(first, level)

    search = Search(criterion, strongest, bool(path.unit.l1), _NEGLIGIBLE * path.ceiling, caution)
    search.walk(first)
    if (far := far_minimum(search)) is not None:
        search.walk(far)
    return Choice(search.conclude(checked=True), search.trials)


def _tried(fold: Fold, unit: Penalty, level: int, optima: dict[int, Array]) -> tuple[float, float, int]:
    """`optima` holds the first and the latest, from which a walk goes on."""
    training, held_out, weight = fold()
    nearest = min(optima, key=lambda known: abs(known - level), default=None)
    path = Path(training, unit)
    x = path.solve(level, None if nearest is None else optima[nearest]).x
    if len(optima) > 1:
        optima.popitem()
    optima[level] = x
    return held_out.mean_loss(x), weight, path.n_nonzero(x)
