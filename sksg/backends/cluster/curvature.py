"""A linear model's curvature over blocks, where each question is one round."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from sksg.backends.base.linear import LinearProblem, constant_columns, origin_from
from sksg.backends.base.summed import SummedCurvature, Task
from sksg.backends.base.units import split
from sksg.backends.cluster.sums import BlockSum
from sksg.backends.cpu.passes.hessian import CpuCurvature
from sksg.core.curvature import Detail
from sksg.core.problem import Array, Problem
from sksg.core.scaling import Moments

_TASK = 2e-3  # Seconds that the scheduler spends on a block.


class BlockCurvature(SummedCurvature):
    _problem: BlockSum

    def __init__(self, problem: BlockSum) -> None:
        glances, self._problem = problem.blocks.each(_glance), problem
        coupled, is_sparse, bias, units, dtype = glances[0][2]
        moments = reduce(
            Moments.merged,
            (each[0]._replace(weight=share) for each, share in zip(glances, problem.shares, strict=True)),
        )
        self._origin = origin_from(moments, is_sparse) * bias
        self._costs = np.sum([each[1] for each in glances], axis=0) + _TASK * len(glances)
        shift = (self._origin - units.centre) * units.factor if units else self._origin
        outputs, constant = problem.n_parameters - problem.n_penalised, constant_columns(moments, bias, dtype)
        super().__init__(outputs, shift, coupled, problem.target_size, constant)

    def split(self, vector: Array) -> tuple[Array, Array]:
        return split(vector, self.n_outputs, sparse=True)  # Saved order is that of sparse rows.

    def use(self, rows: Array | None) -> None:
        if rows is not None:
            raise NotImplementedError("A sample of all blocks costs a round too. Use pooled.")

    def pooled(self, fit: Callable[[Problem], Array]) -> Array:
        return self._problem.mean(partial(_fitted, fit), None)[0]

    def cost(self, detail: Detail | None = None) -> float:
        return float(self._costs[0] if detail is None else self._costs[0] + self._costs[1 + detail])

    def _mean(self, task: Task) -> tuple[Any, ...]:
        return self._problem.mean(partial(_on_block, task, self._origin, self.constant, self.smoothing), None)


def _glance(local: LinearProblem) -> tuple[Moments, list[float], tuple[Any, ...]]:
    curvature = local.curvature()
    costs = [curvature.cost(detail) for detail in (None, *Detail)]
    common = curvature.coupled, local.sparse, local.data.bias, local.units, local.X.dtype
    return local.column_statistics, costs, common


def _on_block(
    task: Task, origin: Array, constant: Array, smoothing: float, local: LinearProblem, rows: None
) -> tuple[Any, ...]:
    curvature = local.within_memory(CpuCurvature(local, origin, constant))
    curvature.smoothing = smoothing
    return task(curvature)


def _fitted(fit: Callable[[Problem], Array], local: Problem, rows: None) -> tuple[Array]:
    return (local.to_portable(fit(local)),)
