"""Tell whether weights count aggregated rows, as in a contingency table, or weigh single ones.

The noise in a row of weight 1,000 is that of 1,000 observations in the first case, and of one in a survey.
An aggregated table has several rows with the same features, for a few different targets, and no two alike.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sksg.core.dataset import Dataset, HostRows
from sksg.core.problem import Array

_LEAST_SHARING = 1 / 2  # Of the rows, that have another's features.
_MOST_ALIKE = 1 / 20  # Of those, that have its target too, as after a column has been dropped by chance.
_MOST_TARGETS = 1 / 2  # Distinct ones, per row. Measured amounts never tie, aggregated or not.
_MOST_ROWS = 2**16  # With more, so little rests on a row that either reading gives the same model.


class Tally(NamedTuple):
    fingerprints: Array
    """Of each row's features."""
    targets: Array
    weights: Array

    def joined(self, other: Tally) -> Tally:
        return Tally(*map(np.concatenate, zip(self, other, strict=True)))


def observation_weight(dataset: Any, take: Callable[[Any, Array], Any], factors: Array) -> float:
    """Return the weight of one observation, in mean weights. It is infinite if each row is one.

    `factors` bring the columns to like sizes.
    """
    if dataset.n_rows > _MOST_ROWS or not dataset.is_weighted:
        return math.inf
    features, targets, weights = dataset.total(partial(_tally, take, factors), Tally.joined)
    if weights.min() == weights.max() == 1 or len(np.unique(targets)) > _MOST_TARGETS * len(targets):
        return math.inf
    order = np.lexsort((targets, features))
    same = np.diff(features[order]) == 0
    sharing = np.count_nonzero(np.append(same, False) | np.append(False, same))
    alike = np.count_nonzero(same & (np.diff(targets[order]) == 0))
    if sharing < _LEAST_SHARING * len(weights) or alike > _MOST_ALIKE * sharing:
        return math.inf
    whole = bool((weights == weights.round()).all())
    return float((1.0 if whole else weights.min()) / weights.mean())


def _tally(take: Callable[[Any, Array], Any], factors: Array, dataset: Dataset) -> Tally:
    rows = HostRows(dataset, take).spaced(math.inf)
    mix = np.random.default_rng(0).normal(size=len(factors)) * factors
    # Unlike BLAS, both sum every row in the same order.
    features = rows.X @ mix if hasattr(rows.X, "indptr") else np.einsum("ij,j->i", rows.X, mix)
    return Tally(
        features, rows.targets.sum(axis=1), np.ones(len(features)) if rows.weights is None else rows.weights
    )
