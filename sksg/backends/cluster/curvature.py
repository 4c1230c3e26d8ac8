"""A linear model's curvature over blocks. No scores are kept, so each question is one round."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from sksg.backends.cpu.hessian import CpuCurvature
from sksg.backends.linear import LinearProblem, origin_from
from sksg.curvature import Curvature, Detail, Diagonal, Site
from sksg.problem import Array, Problem
from sksg.scaling import Moments

if TYPE_CHECKING:
    from sksg.backends.cluster.problem import BlockProblem

_TASK = 2e-3  # Seconds that the scheduler spends on a block.


def add_tuples(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(a + b for a, b in zip(first, second, strict=True))


class BlockCurvature(Curvature):
    def __init__(self, problem: "BlockProblem") -> None:
        glances, self._problem = problem.blocks.each(_glance), problem
        coupled, is_sparse, bias, units = glances[0][2]
        moments = reduce(
            Moments.merged,
            (each[0]._replace(weight=share) for each, share in zip(glances, problem.shares, strict=True)),
        )
        self._origin = origin_from(moments, is_sparse) * bias
        self._costs = np.sum([each[1] for each in glances], axis=0) + _TASK * len(glances)
        shift = (self._origin - units.centre) * units.factor if units else self._origin
        super().__init__(problem.n_parameters - problem.n_penalised, shift, coupled, problem.target_size)

    def split(self, vector: Array) -> tuple[Array, Array]:
        return vector[: -self.n_outputs].reshape(-1, self.n_outputs).T, vector[-self.n_outputs :]

    def use(self, rows: Array | None) -> None:
        if rows is not None:
            raise NotImplementedError("A sample of all blocks costs a round too. Use pooled.")

    def pooled(self, fit: Callable[[Problem], Array]) -> Array:
        return self._mean(partial(_fitted, fit))[0]

    def at(self, x: Array) -> Site:
        loss, gradient, *unsmoothed = self._mean(partial(_at, self._view(), x))
        return Site(x, float(loss), gradient, tuple(map(float, unsmoothed)))

    def along(self, start: Site, end: Site, t: float) -> tuple[float, float]:
        move, problem = end.x - start.x, self._problem
        site = self.at(start.x + t * move)
        return site.loss, float((site.gradient - problem.add_l2(problem.zeros(), site.x)) @ move)

    def unsmoothed(self, site: Site) -> tuple[float, float]:
        return site.scores

    def measure(self, site: Site, damping: float) -> None:
        self._measured = partial(_measured, self._view(), site.x, damping)

    def drift(self, site: Site) -> float:
        return math.inf

    def cost(self, detail: Detail | None = None) -> float:
        return float(self._costs[0] if detail is None else self._costs[0] + self._costs[1 + detail])

    def is_exact(self) -> bool:
        return False

    def product(self, vector: Array) -> Array:
        return self._mean(partial(_product, self._measured, vector))[0]

    def diagonal(self) -> Diagonal:
        firsts, seconds, weight = self._mean(partial(_diagonal, self._measured))
        offset = np.divide(firsts, weight[:, None], out=np.zeros_like(firsts), where=weight[:, None] > 0)
        return Diagonal(self.shift + offset, np.maximum(seconds - firsts * offset, 1e-12 * seconds), weight)

    def blocks(self) -> Array:
        return self._mean(partial(_matrices, self._measured, "blocks"))[0]

    def matrix(self) -> Array:
        return self._mean(partial(_matrices, self._measured, "matrix"))[0]

    def _view(self) -> Callable[[LinearProblem], Curvature]:
        return partial(_view, self._origin, self.smoothing)

    def _mean(self, function: Callable[[Any], tuple[Any, ...]]) -> tuple[Any, ...]:
        return self._problem.mean(lambda local, _: function(local), None)


def _glance(local: LinearProblem) -> tuple[Moments, list[float], tuple[Any, ...]]:
    curvature = local.curvature()
    costs = [curvature.cost(detail) for detail in (None, *Detail)]
    return local.glance(), costs, (curvature.coupled, local.sparse, local.data.bias, local.units)


def _view(origin: Array, smoothing: float, local: LinearProblem) -> Curvature:
    curvature = CpuCurvature(local, origin)
    curvature.smoothing = smoothing
    return curvature


def _fitted(fit: Callable[[Problem], Array], local: Problem) -> tuple[Array]:
    return (local.to_portable(fit(local)),)


def _at(view: Callable[..., Curvature], x: Array, local: Problem) -> tuple[Any, ...]:
    curvature = view(local)
    site = curvature.at(local.from_portable(x))
    return (
        site.loss,
        local.to_portable(site.gradient),
        *(curvature.unsmoothed(site) if curvature.smoothing else ()),
    )


def _measured(view: Callable[..., Curvature], x: Array, damping: float, local: Problem) -> Curvature:
    curvature = view(local)
    curvature.measure(curvature.at(local.from_portable(x)), damping)
    return curvature


def _product(measured: Callable[..., Curvature], vector: Array, local: Problem) -> tuple[Array]:
    return (local.to_portable(measured(local).product(local.from_portable(vector))),)


def _diagonal(measured: Callable[..., Curvature], local: Problem) -> tuple[Array, Array, Array]:
    """Return sums about the common shift, which can be added."""
    curvature = measured(local)
    mean, scatter, weight = curvature.diagonal()
    firsts = weight[:, None] * (mean - curvature.shift)
    return firsts, scatter + firsts * (mean - curvature.shift), weight


def _matrices(measured: Callable[..., Curvature], name: str, local: Problem) -> tuple[Array]:
    return (getattr(measured(local), name)(),)
