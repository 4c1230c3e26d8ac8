"""The sum of the blocks' own problems, linear or network. Its vectors are in saved order."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sksg.backends.base.problem import MatrixProblem
from sksg.backends.base.summed import add_tuples
from sksg.backends.cluster.blocks import Blocks
from sksg.core.penalty import Penalty
from sksg.core.problem import Array, Problem
from sksg.core.sweep import Table


class Outline(NamedTuple):
    """What a block's problem tells of itself without a pass over X."""

    sizes: dict[str, Any]
    is_linear: bool
    baselines: tuple[float, float]
    target_size: float
    amortising_batch: int
    least_batch: int


def _outline(local: MatrixProblem) -> Outline:
    sizes = {name: getattr(local, name) for name in ("n_parameters", "loss", "penalty", "dtype")}
    return Outline(
        sizes,
        local.is_linear,
        (local.baseline(), local.bulk_baseline()),
        local.target_size,
        local.amortising_batch(),
        local.least_batch(),
    )


class BlockSum(Problem):
    def __init__(self, blocks: Blocks, counts: list[int]) -> None:
        """`blocks` gives problems of `counts` rows each."""
        outlines = blocks.each(_outline)
        self.blocks, self.ends, self.shares = blocks, np.cumsum([0, *counts]), np.divide(counts, sum(counts))
        self._as_built = blocks
        self._largest = int(np.argmax(counts))
        self._outline = outlines[self._largest]
        super().__init__(n_rows=sum(counts), **self._outline.sizes, is_linear=self._outline.is_linear)
        self._baseline, self._bulk_baseline = (self.shares @ [each.baselines for each in outlines]).tolist()
        self.target_size = (
            float(self.shares @ np.square([outline.target_size for outline in outlines])) ** 0.5
        )

    def set_penalty(self, penalty: Penalty) -> None:
        super().set_penalty(penalty)
        self.blocks = self._as_built.then(partial(_with_penalty, penalty))

    def start(self, seed: int) -> Array:
        if self.is_linear:
            return self.zeros()
        return self.blocks.only([self._largest]).each(operator.methodcaller("start", seed))[0]

    def mean_loss(self, x: Array, rows: Array | None = None) -> float:
        return float(self.mean(partial(_loss, x), rows)[0])

    def loss_and_gradient(self, x: Array, rows: Array | None = None) -> tuple[float, Array]:
        loss, gradient = self.mean(partial(_gradient, x), rows)
        return float(loss), gradient

    def loss_gradient_and_variance(self, x: Array, rows: Array | None) -> tuple[float, Array, float]:
        loss, gradient, squares = self.mean(partial(_moments, x), rows)
        count = self.n_rows if rows is None else len(rows)
        return (
            float(loss),
            gradient,
            max(0.0, float(squares - gradient @ gradient)) * count / max(1, count - 1),
        )

    def hessian(self, x: Array, rows: Array | None = None) -> Callable[[Array], Array]:
        x = x.copy()
        return lambda vector: self.mean(partial(_product, x, vector), rows)[0]

    def baseline(self) -> float:
        return self._baseline

    def bulk_baseline(self) -> float:
        return self._bulk_baseline

    def row_smoothness(self) -> Array:
        return np.concatenate(self.blocks.each(operator.methodcaller("row_smoothness")))

    def smoothness(self, rows: Array | None = None) -> float:
        """The mean of the blocks' bounds is a bound too. Shares of a small sample would loosen it."""
        return float(self.mean(lambda local, _: (local.smoothness(),), None)[0])

    def parameter_scale(self) -> float:
        return float(self.shares @ self.blocks.each(operator.methodcaller("parameter_scale")))

    def amortising_batch(self) -> int:
        return self._outline.amortising_batch

    def least_batch(self) -> int:
        return self._outline.least_batch

    def table(self, x: Array, entries: Array | None = None) -> Table:
        """The entries are an array of the blocks' own."""
        if not self.is_linear:
            raise ValueError(
                "SAGA's table for a network is too large to send between workers. Use solver='svrg'."
            )
        holder, tables = np.empty(len(self.shares), object), self.blocks.each(partial(_table, x))
        for k, table in enumerate(tables):
            holder[k] = table.entries
        self.evaluations += self.n_rows
        return Table(holder, self.shares @ np.array([table.mean for table in tables]))

    def by_block(self, rows: Array) -> dict[int, Array]:
        """Return rows by their block, as numbered in it. Both keep the order of their first appearance."""
        rows = self.check_rows(rows)
        owners = self.ends.searchsorted(rows, "right") - 1
        places = owners.astype(np.min_scalar_type(len(self.ends))).argsort(kind="stable")
        groups = np.split(places, np.bincount(owners).cumsum()[:-1])
        ordered = sorted((group[0], k) for k, group in enumerate(groups) if len(group))
        return {k: (rows[groups[k]] - self.ends[k]).astype(np.uint32) for _, k in ordered}

    def mean(self, function: Callable[..., tuple[Any, ...]], rows: Array | None) -> tuple[Any, ...]:
        """Average `function(local problem, its rows)` over the blocks."""
        self.evaluations += self.n_rows if rows is None else len(rows)
        task = partial(_weighted, function)
        if rows is None:
            return self.blocks.total(task, [None] * len(self.shares), self.shares.tolist(), add=add_tuples)
        own = self.by_block(rows)
        shares = [len(part) / len(rows) for part in own.values()]
        return self.blocks.only(list(own)).total(task, list(own.values()), shares, add=add_tuples)


def _with_penalty(penalty: Penalty, local: Problem) -> Problem:
    local.set_penalty(penalty)
    return local


def _weighted(
    function: Callable[..., Any], local: Problem, rows: Array | None, share: float
) -> tuple[Any, ...]:
    return tuple(share * part for part in function(local, rows))


def _loss(x: Array, local: Problem, rows: Array | None) -> tuple[float]:
    return (local.mean_loss(local.from_portable(x), rows),)


def _gradient(x: Array, local: Problem, rows: Array | None) -> tuple[float, Array]:
    loss, gradient = local.loss_and_gradient(local.from_portable(x), rows)
    return loss, local.to_portable(gradient)


def _moments(x: Array, local: Problem, rows: Array | None) -> tuple[float, Array, float]:
    loss, gradient, variance = local.loss_gradient_and_variance(local.from_portable(x), rows)
    count = local.n_rows if rows is None else len(rows)
    return loss, local.to_portable(gradient), variance * (count - 1) / count + float(gradient @ gradient)


def _product(x: Array, vector: Array, local: Problem, rows: Array | None) -> tuple[Array]:
    return (local.to_portable(local.hessian(local.from_portable(x), rows)(local.from_portable(vector))),)


def _table(x: Array, local: Problem) -> Table:
    entries, mean = local.table(local.from_portable(x))
    return Table(entries, local.to_portable(mean))
