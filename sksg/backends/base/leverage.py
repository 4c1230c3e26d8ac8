"""A linear model's Hessian, from the rows that matter to it.

A row is drawn in proportion to its leverage: the sum, over its entries, of their shares in the
Hessian's diagonal. So the one row with a rare feature, a wild value or a heavy weight is never missed,
whatever the order of the rows.
"""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np

from sksg.backends.base.costs import Costs, Speed
from sksg.backends.base.data import Data, Reader
from sksg.backends.base.linear import LinearProblem
from sksg.backends.base.units import split
from sksg.core.curvature import Curvature, Detail, Diagonal, Evaluation
from sksg.core.problem import Array
from sksg.core.sampler import Sampler

_PRODUCT_DRAWS = 100  # Rows per unit of leverage, for products that are within a tenth or so.
_QUADRATIC_BUDGET, _NARROW = (
    4,
    64,
)  # Passes, and entries per row. An exact Hessian then ends the fit in one step.
_DISPERSION_SCORES = 2**16  # Enough for a mean that may be off by a tenth.
_LIGHT_DAMPING = 1e-2
_DOMINANT = 0.9  # Any share above a half does, since only one class can have it.
_MISSED = 5  # A sampled diagonal entry this many times too small has missed its feature.


class SampledCurvature(Curvature):
    """Arrays with an entry per row stay on the problem's device. Matrices read features less `origin`."""

    speed = Speed()
    scatters: ClassVar[bool] = False
    """Whether it can sum the outer products of sparse rows from their non-zeros."""

    def __init__(self, problem: LinearProblem, origin: Array, constant: Array) -> None:
        units, data, self._xp = problem.units, problem.data, problem.device.xp
        self._problem, self._width, self._sparse = problem, len(origin), problem.sparse
        shift = (origin - units.centre) * units.factor if units else origin
        super().__init__(data.shape.outputs or 1, shift, data.softmax, problem.target_size, constant)
        self._sampler = Sampler(0)
        self._squares: Array | None = None
        self._scatters = self.scatters and problem.sparse and not origin.any()
        self._budget = _QUADRATIC_BUDGET if problem.loss.quadratic and problem.row_size < _NARROW else 1
        self.use(None)

    def split(self, vector: Array) -> tuple[Array, Array]:
        return split(vector, self.n_outputs, self._sparse)

    def use(self, rows: Array | None) -> None:
        self._order = self._problem.physical(rows)
        self._relative_norms: Array | None = None
        sizes = len(self._order), self._width, self.n_outputs, self._problem.row_size
        self._costs = Costs(*sizes, self._sparse, self.coupled, self._scatters, self.speed, self._budget)

    def at(self, x: Array) -> Evaluation:
        problem, scores = self._problem, self._xp.empty(len(self._order) * self.n_outputs)
        loss, gradient, _ = problem.reader.run(self._data(), x, self._order, scores=scores)
        problem.evaluations += len(self._order)
        gradient *= 1 / len(self._order)
        return Evaluation(x, loss / len(self._order), problem.add_l2(gradient, x), scores)

    def along(self, start: Evaluation, end: Evaluation, t: float) -> tuple[float, float]:
        loss, rate = self._problem.losses.along(self._data(), self._order, start.scores, end.scores, t)
        return loss / len(self._order), rate / len(self._order)

    def unsmoothed(self, evaluation: Evaluation) -> tuple[float, float]:
        loss, gap = self._problem.losses.unsmoothed(self._data(), self._order, evaluation.scores)
        return loss / len(self._order), gap / len(self._order)

    def measure(self, evaluation: Evaluation, damping: float) -> None:
        self._damping = damping
        self._second_derivatives = self._second_derivatives_at(
            self._order, evaluation.scores, damping, len(self._order)
        )
        self._diagonals = self._diagonals_of(self._second_derivatives)
        self._product_rows: tuple[Array, Array] | None = None

    def total(self) -> float:
        return float(self._diagonals.sum())

    def dispersion(self, evaluation: Evaluation, observation: float) -> tuple[float, float]:
        xp, data, order, scores = self._xp, self._data(), self._order, evaluation.scores
        if (stride := len(scores) // _DISPERSION_SCORES) > 1:
            scores = xp.ascontiguousarray(scores.reshape(len(order), -1)[::stride]).ravel()
            order = xp.ascontiguousarray(order[::stride])
        slopes = self._problem.losses.total_and_slopes(data, order, scores)[1]
        second = self._diagonals_of(self._second_derivatives_at(order, scores, _LIGHT_DAMPING, len(order)))
        squares = slopes * slopes
        if len(data.weights):
            squares *= xp.minimum(1.0, observation / data.weights[order])[:, None]
        return float(squares.sum()) / len(order), float(second.sum())

    def noise(self) -> Array:
        second, n = self._second_derivatives, len(self._order)
        signs = 2.0 * np.random.default_rng(0).integers(2, size=second.shape, dtype=np.uint8) - 1
        slopes = self._xp.sqrt(second / n) * self._xp.asarray(signs)
        if self.coupled:
            slopes -= second * (slopes.sum(axis=1) / (second.sum(axis=1) + 1e-300))[:, None]
        problem = self._problem
        problem.evaluations += n
        return problem.reader.run(problem.data, problem.zeros(), self._order, slopes=slopes.ravel()).gradient

    def drift(self, evaluation: Evaluation) -> float:
        rows, then, n_rows = self._drawn
        places = slice(None) if len(rows) == len(self._order) else self._xp.searchsorted(self._order, rows)
        scores = evaluation.scores.reshape(len(self._order), -1)[places].ravel()
        now = self._diagonals_of(self._second_derivatives_at(rows, scores, self._damping, n_rows))
        # A row that an earlier, smaller sample held stands there for more rows than it is.
        worst = float(self._xp.fmax(then / now, 1.0).max()) if len(rows) else 1.0
        return worst * len(self._order) / n_rows

    def cost(self, detail: Detail | None = None) -> float:
        return self._costs.one_pass if detail is None else self._costs.of(detail)

    def product(self, vector: Array) -> Array:
        return self._problem.hessian_product(*self._rows_for_products(), vector)

    def diagonal(self) -> Diagonal:
        squares, weight = self.split(self._measure_diagonal())
        firsts = self.split(self._summed(self._problem.reader, self._problem.zeros()))[0]
        mean = np.divide(firsts, weight[:, None], out=np.zeros_like(firsts), where=weight[:, None] > 0)
        scatter = np.maximum(squares - weight[:, None] * (mean - self.shift) ** 2, 1e-12 * squares)
        return Diagonal(mean, scatter, weight)

    def blocks(self) -> Array:
        size = self._width + 1
        leverage, blocks = self._leverage(size), np.empty((self.n_outputs, size, size))
        for k in range(self.n_outputs):
            places, importance = self._draw(
                None if leverage is None else leverage[:, k], self._costs.draws(size)
            )
            blocks[k] = self._block_of(k, places, importance)
        return blocks

    def matrix(self, every_row: bool = False) -> Array:
        size, outputs = self._width + 1, self.n_outputs
        leverage = None if every_row else self._leverage(size * outputs)
        places, importance = self._draw(
            None if leverage is None else leverage.sum(axis=1), self._costs.draws(size * outputs)
        )
        self._drawn = self._rows_at(places), self._diagonals[places], len(self._order)
        if outputs == 1:
            return self._block_of(0, places, importance)
        matrix = np.zeros((size * outputs, size * outputs))
        if self.coupled:
            second_derivatives = self._second_derivatives[places]
            scales = (
                second_derivatives
                * self._xp.sqrt(importance / (second_derivatives.sum(axis=1) + 1e-300))[:, None]
            )
            matrix -= self._outer_gram(self._rows_at(places), scales)
        for k in range(outputs):
            matrix[k * size : (k + 1) * size, k * size : (k + 1) * size] = self._block_of(
                k, places, importance
            )
        return matrix

    def _rows_at(self, places: Array | slice) -> Array:
        return self._order if isinstance(places, slice) else self._order[places]

    def _data(self) -> Data:
        data = self._problem.data
        return data._replace(smoothing=self.smoothing) if self.smoothing else data

    def _second_derivatives_at(self, rows: Array, scores: Array, damping: float, n_rows: int) -> Array:
        return self._problem.losses.second_derivatives(self._data(), rows, scores, damping, 1 / n_rows)

    def _diagonals_of(self, second_derivatives: Array) -> Array:
        """Return the diagonal of each row's Hessian in its scores."""
        if not self.coupled:
            return second_derivatives
        second, ones = second_derivatives, self._xp.ones((self.n_outputs, 1))
        total = second @ ones + 1e-300
        # One less a probability near 1 is rounding, which a gross feature would make into curvature.
        minor = second < _DOMINANT * total
        return second * (self._xp.where(minor, total - second, (second * minor) @ ones) / total)

    def _block_of(self, k: int, places: Array | slice, importance: Array | float) -> Array:
        weights = self._diagonals[places, k] * importance
        block = self._gram(self._rows_at(places), weights)
        if not isinstance(places, slice):
            # The leverage comes from the previous diagonal, so a feature can be missed once.
            assert self._squares is not None
            squares, weight = self.split(self._squares)
            diagonal, exact = np.einsum("ii->i", block), np.append(squares[k], weight[k])
            diagonal[:] = np.where(diagonal < exact / _MISSED, exact, diagonal)
        return block

    def is_exact(self) -> bool:
        return self._takes_all((self._width + 1) * self.n_outputs)

    def _takes_all(self, size: int) -> bool:
        return self._costs.takes_all(size)

    def _leverage(self, size: int) -> Array | None:
        """Return each row's leverage per output, or None if drawing rows would save nothing."""
        if self._takes_all(size):
            return None
        self._measure_diagonal()
        assert self._relative_norms is not None
        return self._diagonals * self._relative_norms

    def _draw(self, leverage: Array | None, draws: float) -> tuple[Array | slice, Array | float]:
        """Return places among the rows, and one over the probability that each had."""
        if leverage is None:
            return slice(None), 1.0
        return self._bernoulli_sample(leverage * draws)

    def _rows_for_products(self) -> tuple[Array, Array]:
        """Return the rows for products, and their second derivatives."""
        if self._product_rows is None:
            leverage = (
                None
                if self._relative_norms is None
                else (self._diagonals * self._relative_norms).dot(self._xp.ones(self.n_outputs))
            )
            places, importance = self._draw(leverage, _PRODUCT_DRAWS)
            importance = importance if isinstance(importance, float) else importance[:, None]
            self._product_rows = self._rows_at(places), self._second_derivatives[places] * importance
        return self._product_rows

    def _measure_diagonal(self) -> Array:
        """Return the Hessian's diagonal, and note each row's squared norm over the previous diagonal."""
        if self._squares is None:
            self._squares = self._summed(self._square_reader, self._problem.zeros())
        inverse = self._squares + 1e-200
        inverse[: -self.n_outputs] += self._problem.l2
        np.reciprocal(inverse, out=inverse)
        inverse[-self.n_outputs :] *= self._problem.data.bias
        self._relative_norms = self._xp.empty(self._diagonals.shape)
        self._squares = self._summed(self._square_reader, inverse, scores=self._relative_norms.ravel())
        return self._squares

    def _summed(self, reader: Reader, x: Array, **arrays: Array) -> Array:
        """Return the sum of the rows, weighted by their curvature."""
        self._problem.evaluations += len(self._order)
        return reader.run(
            self._problem.data, x, self._order, True, slopes=self._diagonals.ravel(), **arrays
        ).gradient

    def _gram(self, order: Array, weights: Array) -> Array:
        """Sum `weights[r] * a a'` over the rows `a` in `order`, each with the intercept's feature."""
        return self._outer_gram(order, weights[:, None] ** 0.5)

    @abstractmethod
    def _outer_gram(self, order: Array, scales: Array) -> Array:
        """Return the sum of `v v'`, where `v` strings together such a row times each of `scales[r]`."""

    @abstractmethod
    def _bernoulli_sample(self, probabilities: Array) -> tuple[Array, Array]:
        """Do `Sampler.bernoulli_sample`."""

    @abstractmethod
    def _read_squares(self) -> Reader:
        """Return a reader of the squares of the entries, less the origin, in standard units."""

    @cached_property
    def _square_reader(self) -> Reader:
        return self._read_squares()
