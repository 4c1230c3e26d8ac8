"""Whole-sample passes of a linear model on the device."""

from typing import Any

import cupy
import numpy as np
from cupyx import jit

from sksg.backends.base.data import Data, Sums
from sksg.backends.base.units import UnitMap
from sksg.backends.cuda.bridge import MAX_BLOCKS, launch
from sksg.backends.cuda.lanes import add_up, thread, threads
from sksg.backends.cuda.losses import SOFTMAX, loss_and_slopes, targets_of
from sksg.backends.cuda.matrix import Csr, Dense
from sksg.backends.cuda.tiles import REPLICAS, add_tile, score_tile, tile_size
from sksg.core.problem import Array
from sksg.core.scaling import Units
from sksg.formulas.softmax import centre_moves


class CudaReader:
    """Kernels read `(stored - origin) ** power`. `units` of that are applied to parameters and gradient.

    A sparse matrix has an origin only in columns that every row stores.
    """

    def __init__(self, X: Dense, origin: Array, units: Units, power: int = 1) -> None:
        self.X, self.origin, self.units, self.sparse = X, origin, units, isinstance(X, Csr)
        self.rows = *X.parts, cupy.asarray(origin if origin.any() else origin[:0]), power
        self.row_size, self.replicas = max(1.0, len(X.data) / X.shape[0]), 1 if self.sparse else REPLICAS

    def run(self, data: Data, x: Array, order: Array, with_gradient: bool = True, **given: Any) -> Sums:
        outputs, size = data.shape.outputs or 1, len(x)
        units, none = UnitMap(self.units, self.sparse), cupy.empty(0)
        raw = units.to_raw(x, np.empty(size))
        weights, tile = cupy.asarray(raw), tile_size(len(order), self.row_size)
        blocks = min(-(-len(order) // tile), MAX_BLOCKS)
        # The gradient's replicas, the loss and the squares come back in one piece.
        results = cupy.zeros(self.replicas * size * with_gradient + 2)
        work = (
            cupy.empty((blocks * tile, outputs)),
            results[:-2].reshape(self.replicas, size * with_gradient),
            results[-2:],
        )
        arrays = (
            given.get(name, none).reshape(len(given.get(name, none)) // outputs, outputs)
            for name in ("table", "scores", "second_derivatives", "slopes")
        )
        model = weights, weights[-outputs:]
        launch(
            _read,
            blocks,
            *self.rows,
            *targets_of(data),
            order,
            tile,
            *model,
            *work,
            given.get("norms", none),
            *arrays,
        )
        found = results.get()
        gradient = found[:-2].reshape(self.replicas, size * with_gradient).sum(axis=0)
        if with_gradient:
            units.to_standard(gradient)
            gradient[-outputs:] *= data.bias
        return Sums(float(found[-2]), gradient, float(found[-1]))


def _read(
    values: Array,
    columns: Array,
    starts: Array,
    origin: Array,
    power: int,
    code: int,
    targets: Array,
    row_weights: Array,
    parameters: Array,
    smoothing: float,
    order: Array,
    tile: int,
    weights: Array,
    intercepts: Array,
    work: Array,
    sums: Array,
    totals: Array,
    norms: Array,
    table: Array,
    scores: Array,
    second_derivatives: Array,
    slopes: Array,
) -> None:
    block, outputs, loss, squares = int(jit.blockIdx.x), int(work.shape[1]), 0.0, 0.0
    line = block * tile
    for first in range(line, order.size, int(jit.gridDim.x) * tile):
        count = min(tile, int(order.size) - first)
        score_tile(
            values, columns, starts, origin, power, order, first, count, weights, intercepts, work, line
        )
        jit.syncthreads()
        for r in range(thread(), count, threads()):
            i, own = int(order[first + r]), line + r
            for k in range(outputs if scores.size > 0 else 0):
                scores[first + r, k] = work[own, k]
            if second_derivatives.size + slopes.size == 0:
                loss += loss_and_slopes(code, targets, row_weights, parameters, smoothing, i, work[own])
            elif code == SOFTMAX and slopes.size == 0:
                centre_moves(work[own], second_derivatives[first + r])
            for k in range(outputs):
                if slopes.size > 0:
                    work[own, k] = slopes[first + r, k]
                elif second_derivatives.size > 0:
                    work[own, k] *= second_derivatives[first + r, k]
                if table.size > 0:
                    table[i, k] = work[own, k]
                if norms.size > 0:
                    squares += work[own, k] * work[own, k] * norms[i]
        jit.syncthreads()
        if sums.size > 0:
            add_tile(
                values,
                columns,
                starts,
                origin,
                power,
                order,
                first,
                count,
                work,
                line,
                sums[block % len(sums)],
            )
        jit.syncthreads()
    add_up(totals, 0, loss)
    add_up(totals, 1, squares)


def score_rows(
    values: Array,
    columns: Array,
    starts: Array,
    origin: Array,
    power: int,
    order: Array,
    weights: Array,
    intercepts: Array,
    scores: Array,
) -> None:
    """The kernel for scores alone, a warp per row."""
    tile = threads() // 32
    for first in range(int(jit.blockIdx.x) * tile, order.size, int(jit.gridDim.x) * tile):
        count = min(tile, int(order.size) - first)
        score_tile(
            values, columns, starts, origin, power, order, first, count, weights, intercepts, scores, first
        )


def scores(X: Dense, coef: Array, intercept: Array, n_jobs: int | None) -> Array | None:
    """Return `X @ coef.T + intercept` in float64, without converting `X`, or None if it overflows."""
    n, out = X.shape[0], cupy.empty((X.shape[0], len(coef)))
    x = cupy.asarray(np.append(coef.T if isinstance(X, Csr) else coef, intercept))
    launch(
        score_rows,
        n // 8,
        *X.parts,
        cupy.empty(0),
        1,
        cupy.arange(n, dtype=np.uint32),
        x,
        x[-len(coef) :],
        out,
    )
    return out if bool(cupy.isfinite(out).all()) else None
