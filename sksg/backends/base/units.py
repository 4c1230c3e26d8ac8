"""Apply standard units to a linear model and its gradient, instead of to each entry of X."""

import numpy as np

from sksg.core.problem import Array
from sksg.core.scaling import Units


def split(vector: Array, n_outputs: int, sparse: bool) -> tuple[Array, Array]:
    """Return views of the weights, a line per output, and of the intercepts."""
    weights = vector[:-n_outputs]
    return weights.reshape(-1, n_outputs).T if sparse else weights.reshape(n_outputs, -1), vector[-n_outputs:]


class UnitMap:
    def __init__(self, units: Units, sparse: bool) -> None:
        self._factor, self._sparse = units.factor, sparse
        self._centred = np.flatnonzero(units.centre) if sparse else slice(None)  # Few sparse columns are.
        self._centre = units.centre[self._centred]

    def to_raw(self, x: Array, out: Array) -> Array:
        (weights, intercepts), (raw, raw_intercepts) = self._split(x), self._split(out)
        np.multiply(weights, self._factor, out=raw)
        np.subtract(intercepts, raw[:, self._centred].dot(self._centre), out=raw_intercepts)
        return out

    def to_standard(self, gradient: Array) -> None:
        weights, intercepts = self._split(gradient)
        weights[:, self._centred] -= intercepts[:, None] * self._centre
        weights *= self._factor

    def _split(self, vector: Array) -> tuple[Array, Array]:
        return split(vector, len(vector) // (len(self._factor) + 1), self._sparse)
