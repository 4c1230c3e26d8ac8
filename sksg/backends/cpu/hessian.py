"""A linear model's Hessian on the CPU, from the rows that matter to it.

A row is drawn in proportion to its leverage: the sum, over its entries, of their shares in the
Hessian's diagonal. So the one row with a rare feature, a wild value or a heavy weight is never missed,
whatever the order of the rows.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sksg.backends.cpu import bending, passes
from sksg.backends.cpu.columns import ColumnQuadratic
from sksg.backends.cpu.gram import Design, gram, outer_gram
from sksg.backends.cpu.moments import column_moments
from sksg.backends.cpu.reader import EMPTY, Reader
from sksg.backends.cpu.rows import Rows, as_rows
from sksg.curvature import Curvature, Detail, Diagonal, Quadratic, Site
from sksg.formulas.losses import LINEAR, SOFTMAX
from sksg.jit import Bindings, read_only
from sksg.problem import Array
from sksg.sampling import Sampler
from sksg.scaling import Units

if TYPE_CHECKING:
    from sksg.backends.cpu.linear import LinearProblem

_MATRIX_DRAWS = 10  # Rows per unit of leverage, at least. Their matrix is within a factor of about 2.
_PRODUCT_DRAWS = 100


class LinearCurvature(Curvature):
    def __init__(self, problem: "LinearProblem") -> None:
        X, units, data = problem.X, problem.units, problem.data
        self._problem, self._width, self._sparse = problem, X.shape[1], data.rows.columns is not None
        origin = _origin(problem) if data.bias else np.zeros(self._width)
        factor = units.factor if units else np.ones(self._width)
        self._design = Design(as_rows(X), origin, read_only(factor), data.bias)
        shift = (origin - units.centre) * factor if units else origin
        super().__init__(data.shape.outputs or 1, shift, data.loss == SOFTMAX, problem.target_size)
        # Seconds per row of an outer product: from its non-zeros, or by BLAS.
        self._pair_cost = (
            0.4e-9 * (problem.row_size + 4) ** 2 if self._sparse and not origin.any() else np.inf
        )
        self._scatters = self._pair_cost < _blas_cost(self._width + 1)
        self._sampler, self._block = Sampler(0), np.empty((64, self.n_outputs))
        self._squares: Array | None = None
        self._call = Bindings().call
        # A quadratic's exact Hessian ends the fit in one step, which is worth more passes.
        self._passes = 4 if problem.loss.quadratic and problem.row_size < 64 else 1
        self.use(None)

    def split(self, vector: Array) -> tuple[Array, Array]:
        weights, outputs = vector[: -self.n_outputs], self.n_outputs
        return weights.reshape(-1, outputs).T if self._sparse else weights.reshape(outputs, -1), vector[
            -outputs:
        ]

    def use(self, rows: Array | None) -> None:
        self._order = self._problem.physical(rows)
        self._reach: Array | None = None
        self._costs: dict[Detail | None, float] = {}

    def at(self, x: Array) -> Site:
        problem, scores = self._problem, np.empty(len(self._order) * self.n_outputs)
        loss, gradient, _ = problem.reader.run(self._data(), x, self._order, scores=scores)
        problem.evaluations += len(self._order)
        gradient *= 1 / len(self._order)
        return Site(x, loss / len(self._order), problem.add_l2(gradient, x), scores)

    def along(self, start: Site, end: Site, t: float) -> tuple[float, float]:
        loss, rate = self._call(
            passes.along, self._data(), self._order, start.scores, end.scores, float(t), self._block
        )
        return loss / len(self._order), rate / len(self._order)

    def unsmoothed(self, site: Site) -> tuple[float, float]:
        loss, gap = self._call(bending.unsmoothed, self._data(), self._order, site.scores)
        return loss / len(self._order), gap / len(self._order)

    def measure(self, site: Site, damping: float) -> None:
        self._damping, self._bends = (
            damping,
            self._bends_at(self._order, site.scores, damping, len(self._order)),
        )
        self._own = self._own_part(self._bends)
        self._thinned: tuple[Array, Array] | None = None

    def drift(self, site: Site) -> float:
        rows, then, n_rows = self._drawn
        places = slice(None) if len(rows) == len(self._order) else np.searchsorted(self._order, rows)
        scores = site.scores.reshape(len(self._order), -1)[places].ravel()
        now = self._own_part(self._bends_at(rows, scores, self._damping, n_rows))
        # A row that an earlier, smaller sample held stands there for more rows than it is.
        return float(np.fmax.reduce(then / now, axis=None, initial=1.0)) * len(self._order) / n_rows

    def cost(self, detail: Detail | None = None) -> float:
        if detail not in self._costs:
            self._costs[detail] = self._estimate(detail)
        return self._costs[detail]

    def _estimate(self, detail: Detail | None) -> float:
        """The constants are for two ordinary cores. Only the ratios matter."""
        n, outputs = len(self._order), self.n_outputs
        per_entry = 0.8 + 0.4 * outputs if self._sparse else 0.14 + 0.03 * outputs
        one_pass = 30e-6 + 1e-9 * (
            n * (self._problem.row_size * per_entry + 4 * outputs) + 2 * self.shift.size * outputs
        )
        if detail is None:
            return one_pass
        if detail is Detail.DIAGONAL:
            return 2 * one_pass
        whole = detail is Detail.MATRIX and self.coupled
        size = (self._width + 1) * (outputs if whole else 1)
        rows = min(n, self._draws(size) * size)
        building = rows * (_blas_cost(size) if whole else min(self._pair_cost, _blas_cost(size)))
        factored = (self._width + 1) * (outputs if detail is Detail.MATRIX else 1)
        factoring = 2e-11 * factored**3 + 3e-9 * factored**2
        return (
            (rows < n) * one_pass
            + (1 if whole else outputs) * building
            + (self._width + 1) * outputs / factored * factoring
        )

    def product(self, vector: Array) -> Array:
        problem, (rows, bends) = self._problem, self._thin()
        problem.evaluations += len(rows)
        return problem.add_l2(
            problem.reader.run(problem.data, vector, rows, bends=bends.ravel()).gradient, vector
        )

    def diagonal(self) -> Diagonal:
        squares, weight = self.split(self._survey())
        firsts = self.split(self._summed(self._problem.reader, self._problem.zeros()))[0]
        mean = np.divide(firsts, weight[:, None], out=np.zeros_like(firsts), where=weight[:, None] > 0)
        scatter = np.maximum(squares - weight[:, None] * (mean - self.shift) ** 2, 1e-12 * squares)
        return Diagonal(mean, scatter, weight)

    def blocks(self) -> Array:
        size = self._width + 1
        leverage, blocks = self._leverage(size), np.empty((self.n_outputs, size, size))
        for k in range(self.n_outputs):
            places, boost = self._draw(None if leverage is None else leverage[:, k], self._draws(size))
            blocks[k] = self._block_of(k, places, boost)
        return blocks

    def matrix(self) -> Array:
        size, outputs = self._width + 1, self.n_outputs
        leverage = self._leverage(size * outputs)
        places, boost = self._draw(
            None if leverage is None else leverage.sum(axis=1), self._draws(size * outputs)
        )
        self._drawn = self._order[places], self._own[places], len(self._order)
        if outputs == 1:
            return self._block_of(0, places, boost)
        matrix = np.zeros((size * outputs, size * outputs))
        if self.coupled:
            bends = self._bends[places]
            scales = bends * np.sqrt(boost / (bends.sum(axis=1) + 1e-300))[:, None]
            matrix -= outer_gram(self._design, self._order[places], scales, self._problem.n_jobs)
        for k in range(outputs):
            matrix[k * size : (k + 1) * size, k * size : (k + 1) * size] = self._block_of(k, places, boost)
        return matrix

    def restricted(self, outputs: Array, features: Array) -> Quadratic:
        design = self._design._replace(rows=self._centred_rows)
        return ColumnQuadratic(design, *self._thin(), self.coupled, outputs, features, self._problem.l2)

    def _data(self) -> passes.Data:
        data = self._problem.data
        return data._replace(smoothing=self.smoothing) if self.smoothing else data

    def _bends_at(self, rows: Array, scores: Array, damping: float, n_rows: int) -> Array:
        bends = np.empty((len(rows), self.n_outputs))
        self._call(bending.bends_from_scores, self._data(), rows, scores, float(damping), 1 / n_rows, bends)
        return bends

    def _own_part(self, bends: Array) -> Array:
        """Return the diagonal of each row's Hessian in its scores."""
        if not self.coupled:
            return bends
        return bends * np.maximum(1 - bends / (bends @ np.ones((self.n_outputs, 1)) + 1e-300), 1e-15)

    def _block_of(self, k: int, places: Array | slice, boost: Array | float) -> Array:
        weights = self._own[places, k] * boost
        block = gram(self._design, self._order[places], weights, self._problem.n_jobs, self._scatters)
        if not isinstance(places, slice):
            # The leverage comes from the previous diagonal, so a feature can be missed once.
            assert self._squares is not None
            squares, weight = self.split(self._squares)
            diagonal, exact = np.einsum("ii->i", block), np.append(squares[k], weight[k])
            diagonal[:] = np.where(diagonal < exact / 5, exact, diagonal)
        return block

    def _draws(self, size: int) -> float:
        """Return the rows per unit of leverage: the least, or as many as cost `_passes`."""
        return max(_MATRIX_DRAWS, self._passes * self.cost() / min(self._pair_cost, _blas_cost(size)) / size)

    def is_exact(self) -> bool:
        return self._takes_all((self._width + 1) * self.n_outputs)

    def _takes_all(self, size: int) -> bool:
        return len(self._order) <= 1.5 * self._draws(size) * size and self.cost() * (3 + self._passes) > len(
            self._order
        ) * min(self._pair_cost, _blas_cost(size))

    def _leverage(self, size: int) -> Array | None:
        """Return each row's leverage per output, or None if drawing rows would save nothing."""
        if self._takes_all(size):
            return None
        self._survey()
        assert self._reach is not None
        return self._own * self._reach

    def _draw(self, leverage: Array | None, draws: float) -> tuple[Array | slice, Array | float]:
        """Return places among the rows, and one over the chance that each had."""
        if leverage is None:
            return slice(None), 1.0
        return self._sampler.by_chance(leverage * draws)

    def _thin(self) -> tuple[Array, Array]:
        """Return the rows for products, and their bends."""
        if self._thinned is None:
            leverage = None if self._reach is None else np.einsum("ik,ik->i", self._own, self._reach)
            places, boost = self._draw(leverage, _PRODUCT_DRAWS)
            self._thinned = self._order[places], self._bends[places] * np.reshape(boost, (-1, 1))
        return self._thinned

    def _survey(self) -> Array:
        """Return the Hessian's diagonal, and note each row's squared norm over the previous diagonal."""
        if self._squares is None:
            self._squares = self._summed(self._square_reader, self._problem.zeros())
        inverse = self._squares + 1e-200
        inverse[: -self.n_outputs] += self._problem.l2
        np.reciprocal(inverse, out=inverse)
        inverse[-self.n_outputs :] *= self._design.bias
        self._reach = np.empty_like(self._own)
        self._squares = self._summed(self._square_reader, inverse, scores=self._reach.ravel())
        return self._squares

    def _summed(self, reader: Reader, x: Array, scores: Array = EMPTY) -> Array:
        """Return the sum of the rows, weighted by their curvature."""
        self._problem.evaluations += len(self._order)
        data = self._problem.data._replace(loss=LINEAR)
        return reader.run(data, x, self._order, bends=self._own.ravel(), scores=scores).gradient

    @cached_property
    def _centred_rows(self) -> Rows:
        return as_rows(self._problem.X, Units(self._design.origin, np.ones(self._width)))

    @cached_property
    def _square_reader(self) -> Reader:
        problem, rows = self._problem, self._centred_rows._replace(squared=True)
        units = problem.units and Units(read_only(np.zeros(self._width)), read_only(problem.units.factor**2))
        return Reader(rows, problem.row_size, problem.n_jobs, units)


def _blas_cost(size: int) -> float:
    return 1e-11 * size**2 + 1e-9 * size


def _origin(problem: "LinearProblem") -> Array:
    """Return, for each column that lies far from zero, a value near its middle; else 0."""
    rows = problem.physical(None)
    moments = column_moments(problem.X, None, np.ascontiguousarray(rows[:: max(1, len(rows) // 64)]))
    # Moving a sparse column's origin fills in its zeros, so that is kept for real offsets.
    far = moments.mean**2 > (9 if isinstance(problem.X, np.ndarray) else 1e4) * moments.variance
    return np.where(far, moments.mean, 0.0)
