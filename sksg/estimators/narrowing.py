"""Fit a linear model on the columns that occur, which of hashed features are few. The rest get zeros."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from sksg.estimators.forms import LinearForm, Model
from sksg.estimators.progress import Progress, converted
from sksg.problem import Array
from sksg.scaling import LARGEST, Moments, Scaler

_LEAST_WIDTH = 4096
_ENTRIES_PER_COLUMN = 8  # Up to this many, a copy of the indices is no larger than the columns' statistics.


@dataclass
class NarrowForm(LinearForm):
    """A form over the columns `used` out of `width`."""

    used: Array
    width: int

    def to_user(self, scaler: Scaler, x: Array) -> Model:
        coef, intercept = super().to_user(scaler, x)
        return self._spread(coef.T).T, intercept

    def whole(self, progress: Progress) -> Progress:
        """Return the state over all the columns."""

        def vector(x: Array) -> Array:
            lines = x.reshape(-1, self.n_outputs)
            return self._spread(lines, np.append(self.used, self.width), self.width + 1).ravel()

        moments, size = progress.scaler.feature_moments, len(progress.x)
        moments = moments and Moments(moments.weight, *map(self._spread, moments[1:]))
        return replace(
            progress,
            scaler=replace(progress.scaler, feature_moments=moments),
            x=vector(progress.x),
            average=None if progress.average is None else vector(progress.average),
            solver_state=converted(progress.solver_state, vector, size),
            schedule_memory=converted(progress.schedule_memory, vector, size),
        )

    def _spread(self, lines: Array, places: Array | None = None, count: int = 0) -> Array:
        wide = np.zeros((count or self.width, *lines.shape[1:]))
        wide[self.used if places is None else places] = lines
        return wide


def narrowed(X: Any, n_outputs: int) -> tuple[Any, NarrowForm] | None:
    """Return a CSR matrix without its empty columns, and its form, if those are at least half."""
    width = X.shape[1]
    if not sparse.issparse(X) or width < max(_LEAST_WIDTH, X.nnz / _ENTRIES_PER_COLUMN):
        return None
    values, columns, occurs = X.data[: X.nnz], X.indices[: X.nnz], np.zeros(width, bool)
    occurs[columns] = True
    used = np.flatnonzero(occurs)
    if not 0 < 2 * len(used) <= width or not _in_range(values):  # An error must name the user's column.
        return None
    slots = np.empty(width, columns.dtype)
    slots[used] = np.arange(len(used))
    matrix = sparse.csr_array((values, slots.take(columns), X.indptr), (X.shape[0], len(used)))
    return matrix, NarrowForm(n_outputs, len(used), used, width)


def _in_range(values: Array) -> bool:
    sizes = np.abs(values)
    return float(sizes.max()) <= LARGEST and float(sizes.min(where=sizes > 0, initial=1)) >= 1 / LARGEST
