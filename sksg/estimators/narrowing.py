"""Fit a linear model on the columns that occur, which of hashed features are few. The rest get zeros."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from sksg.core.problem import Array
from sksg.core.scaling import LARGEST, Moments, Scaler
from sksg.estimators.forms import LinearForm, Model
from sksg.estimators.progress import Progress, converted

_LEAST_WIDTH = 4096
_ENTRIES_PER_COLUMN = 8  # Up to this many, a copy of the indices is no larger than the columns' statistics.


@dataclass
class NarrowForm(LinearForm):
    """A form over the columns `used` out of `width`."""

    used: Array
    width: int

    def to_user(self, scaler: Scaler, x: Array) -> Model:
        coef, intercept = super().to_user(scaler, x)
        return _spread(self.used, self.width, coef.T).T, intercept

    def narrow(self, progress: Progress) -> Progress:
        return self._mapped(progress, lambda places, _, lines: lines.take(places, axis=0))

    def widen(self, progress: Progress) -> Progress:
        return self._mapped(progress, _spread)

    def wide_scaler(self, scaler: Scaler) -> Scaler:
        return self._mapped_scaler(scaler, _spread)

    def _mapped_scaler(self, scaler: Scaler, move: Callable[[Array, int, Array], Array]) -> Scaler:
        if not (moments := scaler.feature_moments):
            return scaler
        parts = (move(self.used, self.width, part) for part in moments[1:])
        return replace(scaler, feature_moments=Moments(moments.weight, *parts))

    def _mapped(self, progress: Progress, move: Callable[[Array, int, Array], Array]) -> Progress:
        places = np.append(self.used, self.width)  # The intercepts follow the weights.

        def vector(x: Array) -> Array:
            return move(places, self.width + 1, x.reshape(-1, self.n_outputs)).ravel()

        size = len(progress.x)
        return replace(
            progress,
            scaler=self._mapped_scaler(progress.scaler, move),
            x=vector(progress.x),
            average=None if progress.average is None else vector(progress.average),
            solver_state=converted(progress.solver_state, vector, size),
            schedule_memory=converted(progress.schedule_memory, vector, size),
        )


def narrowed(
    X: Any, n_outputs: int, earlier: Progress | None, start: Model | None
) -> tuple[Any, NarrowForm] | None:
    """Return a CSR matrix without the columns that have never occurred, and its form, if those are half."""
    width = X.shape[1]
    if not sparse.issparse(X) or width < max(_LEAST_WIDTH, X.nnz / _ENTRIES_PER_COLUMN):
        return None
    occurs = _known(earlier, width) if earlier else np.zeros(width, bool)
    if start:
        occurs |= start[0].any(axis=0)
    values, columns = X.data[: X.nnz], X.indices[: X.nnz]
    occurs[columns] = True
    used = np.flatnonzero(occurs)
    if not 0 < 2 * len(used) <= width or not _in_range(values):  # An error must name the user's column.
        return None
    slots = np.empty(width, columns.dtype)
    slots[used] = np.arange(len(used))
    matrix = sparse.csr_array((values, slots.take(columns), X.indptr), (X.shape[0], len(used)))
    return matrix, NarrowForm(n_outputs, len(used), used, width)


def _known(progress: Progress, width: int) -> Array:
    """Mark the columns of which the state holds anything."""
    moments = progress.scaler.feature_moments
    known = moments.peak > 0 if moments else np.zeros(width, bool)
    for held in (
        progress.x,
        progress.average,
        *progress.solver_state.values(),
        *progress.schedule_memory.values(),
    ):
        if isinstance(held, np.ndarray) and held.shape == progress.x.shape:
            known |= (held != 0).reshape(width + 1, -1)[:-1].any(axis=1)
    return known


def _spread(places: Array, count: int, lines: Array) -> Array:
    wide = np.zeros((count, *lines.shape[1:]))
    wide[places] = lines
    return wide


def _in_range(values: Array) -> bool:
    sizes = np.abs(values)
    return (
        float(sizes.max(initial=0)) <= LARGEST and float(sizes.min(where=sizes > 0, initial=1)) >= 1 / LARGEST
    )
