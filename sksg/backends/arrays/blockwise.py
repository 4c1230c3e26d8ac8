"""A linear model's passes as matrix products over blocks of rows, for a matrix too large to copy."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sksg.backends.arrays.linear import slopes_of
from sksg.backends.arrays.matrices import Csr, Matrix, Transform, column_sums
from sksg.backends.base.data import Data, Losses, Sums
from sksg.backends.base.units import UnitMap, split
from sksg.core.problem import Array
from sksg.core.scaling import Moments, Units

# A block that is a copy has an eighth of the entries, or enough of them to outlast the calls that it takes.
_COPIED_SHARE, _LEAST_COPIED = 1 / 8, 2**25
_MOST_SCORES = 2**25  # Of a block. The loss needs several arrays of this size.
_FAR = 100  # Deviations from zero, beyond which a column's offset costs its products too many digits.
MOST_CANCELLATION = 300  # The size of a score's terms over its own, at which float32 leaves it five digits.
_MOST_TRAVEL = 2  # Times the size of the parameters.
_LARGEST_SINGLE = float(np.finfo(np.float32).max)

Blocks = Iterable[tuple[slice, Matrix]]
"""Each with its places in an order of rows."""


def distant_origin(moments: Moments) -> Array:
    """Return the mean of each column that has to be shifted before a product; else 0."""
    return np.where(moments.mean**2 > _FAR**2 * moments.variance, moments.mean, 0.0)


class Scored(NamedTuple):
    """A pass's point, and the summed length of the moves since its scores were computed afresh."""

    order: Array
    x: Array
    scores: Array
    travel: float


class BlockReader:
    """Reads `X` less `origin`, in `units`, or the squares of that. `whole` is the order of all its rows."""

    def __init__(
        self,
        X: Matrix,
        whole: Array | None,
        losses: Losses,
        origin: Array,
        units: Units,
        squared: bool = False,
    ) -> None:
        self._X, self._whole, self._losses, self._xp = X, whole, losses, X.library.xp
        self._sparse, self._precision = isinstance(X, Csr), X.precision
        # Squares are taken in standard units, where float32 can hold them.
        early = units.factor if squared else origin[:0]
        self._units = None if squared else UnitMap(units, self._sparse)
        shift = origin if origin.any() else origin[:0]
        self._transform = Transform(self._xp.asarray(shift), self._xp.asarray(early), squared)
        self._kept: dict[bool, tuple[Array, Blocks]] = {}
        self._last: Scored | None = None
        self.column_sizes: Array | float = 0.0
        """Of the entries less `origin`, over that of the targets. They tell when products would cancel."""

    def run(self, data: Data, x: Array, order: Array, with_gradient: bool = True, **given: Array) -> Sums:
        if self._precision == np.float32 and not given.keys() & {"slopes", "second_derivatives"}:
            weights = split(self._raw(x), data.shape.outputs or 1, self._sparse)[0]
            if not np.square(weights * self.column_sizes).sum(axis=1).max() < MOST_CANCELLATION**2:
                self.use_float64()
        found = self._run(data, x, order, with_gradient, given)
        if self._precision == np.float32 and not np.isfinite(found.loss + found.gradient.sum()):
            self.use_float64()
            found = self._run(data, x, order, with_gradient, given)
        return found

    def use_float64(self) -> None:
        self._precision, self._kept, self._last = np.dtype(np.float64), {}, None

    def scores(self, x: Array, order: Array, outputs: int) -> Array:
        """Return a line of scores per row."""
        model, scores = self._model(x, outputs), self._xp.empty((len(order), outputs))
        for places, block in self._blocks(order, outputs):
            self._xp.add(block.times(model[0]), model[1], out=scores[places])
        return scores

    def _run(self, data: Data, x: Array, order: Array, with_gradient: bool, given: dict[str, Array]) -> Sums:
        xp, outputs, loss, squares = self._xp, data.shape.outputs or 1, 0.0, 0.0
        by_place = {name: given[name].reshape(-1, outputs) for name in given.keys() - {"table", "norms"}}
        start = self._start(x, order, by_place)
        scored = "scores" in given or "slopes" not in given
        weights, intercepts = self._model(x - start.x if start else x, outputs) if scored else (x, x)
        sums = xp.zeros((outputs, self._X.shape[1] + 1))
        for places, block in self._blocks(order, outputs):
            own = {name: lines[places] for name, lines in by_place.items()}
            if scored:
                own["scores"] = xp.add(block.times(weights), intercepts, out=own.get("scores"))
            if start:
                own["scores"] += start.scores[places]
            rows = order if block.shape[0] == len(order) else order[places]
            part, slopes, square = slopes_of(self._losses, data, rows, own.get("scores"), given | own)
            loss, squares = loss + part, squares + square
            if with_gradient:
                sums[:, :-1] += block.sums(slopes)
                sums[:, -1] += column_sums(xp, slopes)
        return Sums(loss, self._gradient(sums, data.bias) if with_gradient else x[:0], squares)

    def _start(self, x: Array, order: Array, by_place: dict[str, Array]) -> Scored | None:
        """Return the previous scores, if these are best found by adding those of the move.

        The rounding of float32 products then shrinks with the move, so that a line search near the optimum
        still sees the loss fall.
        """
        if self._precision != np.float32 or by_place.keys() != {"scores"}:
            return None
        last = self._last if self._last and self._last.order is order else None
        travel = last.travel + float(np.linalg.norm(x - last.x)) if last else np.inf
        near = travel < _MOST_TRAVEL * np.linalg.norm(x)
        self._last = Scored(order, x.copy(), by_place["scores"], travel if near else 0.0)
        return last if near else None

    def _raw(self, x: Array) -> Array:
        return self._units.to_raw(x, np.empty(len(x))) if self._units else x

    def _model(self, x: Array, outputs: int) -> tuple[Array, Array]:
        """Return the weights and intercepts for the blocks' own units, on their device."""
        weights, intercepts = split(self._raw(x), outputs, self._sparse)
        if self._transform.squared and self._precision == np.float32:
            weights = np.minimum(weights, _LARGEST_SINGLE)  # An empty column's is infinite.
        return self._xp.asarray(weights.astype(self._precision, "C")), self._xp.asarray(intercepts)

    def _gradient(self, sums: Array, bias: float) -> Array:
        lines = self._X.library.get(sums)
        gradient = lines.T.ravel() if self._sparse else np.append(lines[:, :-1], lines[:, -1])
        if self._units:
            self._units.to_standard(gradient)
        gradient[-len(lines) :] *= bias
        return gradient

    def _blocks(self, order: Array, outputs: int) -> Blocks:
        """One block is kept for all rows, and one for the latest sample, which solvers read many times."""
        X, whole = self._X, order is self._whole
        length = max(1, _MOST_SCORES // outputs)
        if not whole or self._transform.changes_entries() or self._precision != X.dtype:
            length = min(length, max(1, int(_LEAST_COPIED / X.row_size), int(X.shape[0] * _COPIED_SHARE) + 1))
        if len(order) > length or self._transform.squared:
            return self._cut(order, length)
        if self._kept.get(whole, (None,))[0] is not order:
            self._kept[whole] = order, list(self._cut(order, length))
        return self._kept[whole][1]

    def _cut(self, order: Array, length: int) -> Iterator[tuple[slice, Matrix]]:
        for start in range(0, len(order), length):
            places = slice(start, min(start + length, len(order)))
            rows = places if order is self._whole else order[places]
            yield places, self._X.block(rows, self._transform, self._precision)
