"""`LayerKernels` on the device."""

from collections.abc import Callable
from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from sksg.backends.arrays.matrices import Matrix, Transform
from sksg.backends.base.data import Data
from sksg.backends.cuda.bridge import for_each
from sksg.backends.cuda.lanes import add_up, first_item, item_stride
from sksg.backends.cuda.losses import loss_and_slopes, or_one, targets_of
from sksg.backends.cuda.matrix import gather, parts
from sksg.core.penalty import Penalty
from sksg.core.problem import Array
from sksg.core.scaling import Units
from sksg.core.sweep import Update
from sksg.formulas.activations import activated, pulled_back


class CudaLayers:
    def __init__(self, X: Matrix, units: Units | None, n_outputs: int) -> None:
        self._X, self._parts = X, parts(X)
        self._transform = Transform(*map(cupy.asarray, units or (np.empty(0), np.ones(X.shape[1]))))
        self._factor, self._ones = self._transform.factor, cupy.empty(0)

    def gather(self, rows: Array, out: Array) -> None:
        gather(self._X, rows, self._transform, out)

    def sparse_product(self, rows: Array, weights: Array, out: Array) -> None:
        for_each(_sparse_products, out.size, *self._parts, self._factor, rows, weights, out, True)

    def sparse_add(self, rows: Array, slopes: Array, out: Array) -> None:
        for_each(_sparse_products, slopes.size, *self._parts, self._factor, rows, out, slopes, False)

    def activate(self, kind: int, values: Array, biases: Array) -> None:
        for_each(_activate, values.size, kind, values.ravel(), biases)

    def pull_back(self, kind: int, values: Array, slopes: Array, sums: Array) -> None:
        for_each(_pull_back, values.size, kind, values.ravel(), slopes.ravel())
        self._sum_lines(slopes, sums)

    def to_slopes(
        self,
        data: Data,
        rows: Array,
        scores: Array,
        biases: Array,
        importances: Array,
        share: float,
        loss: Array,
        sums: Array,
    ) -> None:
        for_each(
            _to_slopes,
            len(rows),
            *targets_of(data),
            rows,
            scores,
            biases,
            importances,
            share,
            loss,
            cupy.empty(scores.shape),
        )
        if len(sums):
            self._sum_lines(scores, sums)

    def _sum_lines(self, lines: Array, out: Array) -> None:
        """CuPy's own reduction would leave a few long columns to a few threads."""
        if len(self._ones) != len(lines):
            self._ones = cupy.ones(len(lines), lines.dtype)
        cupy.dot(self._ones, lines, out)

    def stepper(
        self,
        update: Update,
        x: Array,
        a: Array | None,
        b: Array | None,
        penalty: Penalty,
    ) -> Callable[[Array, float, int, float], None]:
        state = [x[:0] if part is None else part for part in (a, b)]
        fixed = x, *state, cupy.asarray(np.array(update.constants, float))
        strengths = penalty.n_weights, penalty.l1, penalty.l2
        return lambda *given: for_each(_step_kernel(update.formula), len(x), *fixed, *strengths, *given)


def _sparse_products(
    values: Array,
    columns: Array,
    starts: Array,
    factor: Array,
    rows: Array,
    by_feature: Array,
    by_row: Array,
    forward: bool,
) -> None:
    for item in range(first_item(), by_row.size, item_stride()):
        r, k, total = item // by_row.shape[1], item % by_row.shape[1], 0.0
        for p in range(starts[rows[r]], starts[int(rows[r]) + 1]):
            j = int(columns[p])
            if forward:
                total += values[p] * factor[j] * by_feature[j, k]
            else:
                jit.atomic_add(by_feature, (j, k), values[p] * factor[j] * by_row[r, k])
        if forward:
            by_row[r, k] = total


def _activate(kind: int, values: Array, biases: Array) -> None:
    for p in range(first_item(), values.size, item_stride()):
        values[p] = activated(kind, float(values[p] + biases[p % biases.size]))


def _pull_back(kind: int, values: Array, slopes: Array) -> None:
    for p in range(first_item(), values.size, item_stride()):
        slopes[p] = pulled_back(kind, values[p], slopes[p])


def _to_slopes(
    code: int,
    targets: Array,
    weights: Array,
    parameters: Array,
    smoothing: float,
    rows: Array,
    scores: Array,
    biases: Array,
    importances: Array,
    share: float,
    total: Array,
    lines: Array,
) -> None:
    loss = 0.0
    for r in range(first_item(), rows.size, item_stride()):
        i = int(rows[r])
        for k in range(biases.size):
            lines[r, k] = scores[r, k] + biases[k]
        loss += (
            share
            * or_one(importances, i)
            * loss_and_slopes(code, targets, weights, parameters, smoothing, i, lines[r])
        )
        for k in range(biases.size):
            scores[r, k] = share * or_one(importances, i) * lines[r, k]
    add_up(total, 0, loss)


@cache
def _step_kernel(formula: Callable[..., Any]) -> Callable[..., None]:
    def step_parameters(
        x: Array,
        a: Array,
        b: Array,
        constants: Array,
        n_penalised: int,
        l1: float,
        l2: float,
        gradient: Array,
        size: float,
        t: int,
        travel: float,
    ) -> None:
        for j in range(first_item(), x.size, item_stride()):
            w, on = float(x[j]), 1.0 if j < n_penalised else 0.0
            own_a, own_b = float(a[j]) if a.size > 0 else 0.0, float(b[j]) if b.size > 0 else 0.0
            x[j], own_a, own_b = formula(
                w, gradient[j] + on * l2 * w, own_a, own_b, size, on * l1, t, travel, constants
            )
            if a.size > 0:
                a[j] = own_a
            if b.size > 0:
                b[j] = own_b

    return step_parameters
