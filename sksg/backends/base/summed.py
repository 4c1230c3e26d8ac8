"""A linear model's curvature as a mean over parts of the rows.

No scores are kept, so every question costs a pass over each part, and memory follows the size of a part.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from sksg.core.curvature import Curvature, Detail, Diagonal, Evaluation
from sksg.core.problem import Array, Problem

Lines = tuple[Array, Array]
"""A parameter vector as `Curvature.split` gives it, which every layout can take."""
Task = Callable[[Curvature], tuple[Any, ...]]

_SCORES_PER_CHUNK = 2**20


def add_tuples(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(a + b for a, b in zip(first, second, strict=True))


class SummedCurvature(Curvature):
    _problem: Problem

    @abstractmethod
    def _mean(self, task: Task) -> tuple[Any, ...]:
        """Average what `task` returns for each part's own curvature, which has this one's smoothing."""

    def at(self, x: Array) -> Evaluation:
        loss, weights, intercepts, *unsmoothed = self._mean(partial(_at, self.split(x)))
        return Evaluation(x, float(loss), self.joined(weights, intercepts), tuple(map(float, unsmoothed)))

    def along(self, start: Evaluation, end: Evaluation, t: float) -> tuple[float, float]:
        move, problem = end.x - start.x, self._problem
        evaluation = self.at(start.x + t * move)
        return evaluation.loss, float(
            (evaluation.gradient - problem.add_l2(problem.zeros(), evaluation.x)) @ move
        )

    def unsmoothed(self, evaluation: Evaluation) -> tuple[float, float]:
        return evaluation.scores

    def measure(self, evaluation: Evaluation, damping: float) -> None:
        self._measured = partial(_measured, self.split(evaluation.x), damping)
        self._total: float | None = None

    def total(self) -> float:
        if self._total is None:
            (self._total,) = self._mean(partial(_total, self._measured))
        return float(self._total)

    def dispersion(self, evaluation: Evaluation, observation: float) -> tuple[float, float]:
        squares, curvature = self._mean(partial(_dispersion, self.split(evaluation.x), observation))
        return float(squares), float(curvature)

    def noise(self) -> Array:
        return self.joined(*self._mean(partial(_noise, self._measured)))

    def drift(self, evaluation: Evaluation) -> float:
        return math.inf

    def is_exact(self) -> bool:
        return False

    def product(self, vector: Array) -> Array:
        return self.joined(*self._mean(partial(_product, self._measured, self.split(vector))))

    def diagonal(self) -> Diagonal:
        firsts, seconds, weight = self._mean(partial(_diagonal, self._measured))
        offset = np.divide(firsts, weight[:, None], out=np.zeros_like(firsts), where=weight[:, None] > 0)
        return Diagonal(self.shift + offset, np.maximum(seconds - firsts * offset, 1e-12 * seconds), weight)

    def blocks(self) -> Array:
        return self._built(methodcaller("blocks"))

    def matrix(self, every_row: bool = False) -> Array:
        return self._built(methodcaller("matrix", every_row))

    def _built(self, build: Callable[[Curvature], Array]) -> Array:
        """The total comes along, to spare it a pass."""
        matrices, self._total = self._mean(partial(_matrices, self._measured, build))
        return matrices


class ChunkedCurvature(SummedCurvature):
    """Runs `whole` on a few rows at a time, for a model with too many outputs to keep all rows' scores."""

    def __init__(self, problem: Problem, whole: Curvature) -> None:
        super().__init__(whole.n_outputs, whole.shift, whole.coupled, whole.target_size, whole.constant)
        self._problem, self._whole = problem, whole
        self.use(None)

    def split(self, vector: Array) -> Lines:
        return self._whole.split(vector)

    def use(self, rows: Array | None) -> None:
        self._rows = np.arange(self._problem.n_rows, dtype=np.uint32) if rows is None else rows
        self._chunks = np.array_split(self._rows, -(-len(self._rows) * self.n_outputs // _SCORES_PER_CHUNK))

    def cost(self, detail: Detail | None = None) -> float:
        self._whole.use(self._chunks[0])
        return len(self._chunks) * (self._whole.cost() + (0 if detail is None else self._whole.cost(detail)))

    def _mean(self, task: Task) -> tuple[Any, ...]:
        total: tuple[Any, ...] = ()
        for rows in filter(len, self._chunks):
            self._whole.use(rows)
            self._whole.smoothing = self.smoothing
            part = tuple(len(rows) / len(self._rows) * each for each in task(self._whole))
            total = add_tuples(total, part) if total else part
        return total


def _at(x: Lines, part: Curvature) -> tuple[Any, ...]:
    evaluation = part.at(part.joined(*x))
    return (
        evaluation.loss,
        *part.split(evaluation.gradient),
        *(part.unsmoothed(evaluation) if part.smoothing else ()),
    )


def _measured(x: Lines, damping: float, part: Curvature) -> Curvature:
    part.measure(part.at(part.joined(*x)), damping)
    return part


def _dispersion(x: Lines, observation: float, part: Curvature) -> tuple[float, float]:
    return part.dispersion(part.at(part.joined(*x)), observation)


def _total(measured: Callable[[Curvature], Curvature], part: Curvature) -> tuple[float]:
    return (measured(part).total(),)


def _noise(measured: Callable[[Curvature], Curvature], part: Curvature) -> Lines:
    return part.split(measured(part).noise())


def _product(measured: Callable[[Curvature], Curvature], vector: Lines, part: Curvature) -> Lines:
    return part.split(measured(part).product(part.joined(*vector)))


def _diagonal(measured: Callable[[Curvature], Curvature], part: Curvature) -> tuple[Array, Array, Array]:
    """Return sums about the common shift, which can be added."""
    mean, scatter, weight = measured(part).diagonal()
    firsts = weight[:, None] * (mean - part.shift)
    return firsts, scatter + firsts * (mean - part.shift), weight


def _matrices(
    measured: Callable[[Curvature], Curvature], build: Callable[[Curvature], Array], part: Curvature
) -> tuple[Array, float]:
    return build(measured(part)), part.total()
