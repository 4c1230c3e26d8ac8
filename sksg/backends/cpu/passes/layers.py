"""`LayerKernels` on the CPU."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from sksg.backends.base.data import Data
from sksg.backends.cpu.rows.access import Rows, as_rows, column, load, prefetch_row, value
from sksg.backends.cpu.rows.intrinsics import get, prefetch_span, put, sum_contiguous
from sksg.backends.cpu.rows.model import loss_and_slopes, or_one, with_loss
from sksg.backends.cpu.rows.threads import Pieces, share_out
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Bindings, Kernel
from sksg.core.penalty import Penalty
from sksg.core.problem import Array
from sksg.core.scaling import Units
from sksg.core.sweep import Update
from sksg.formulas.activations import RELU, activated, pulled_back
from sksg.formulas.elementary import like

_THREADED = 2**20  # Parameters. Fewer stay in the cache, and BLAS's idle threads hold the other cores.


class CpuLayers:
    def __init__(self, X: Any, units: Units | None, n_outputs: int) -> None:
        if units and not isinstance(X, np.ndarray):
            units = units._replace(centre=np.zeros(X.shape[1]))
        self._rows, self._call, self._line = as_rows(X, units), Bindings().call, np.empty(n_outputs)

    def gather(self, rows: Array, out: Array) -> None:
        self._call(_gather, self._rows, rows, out)

    def sparse_product(self, rows: Array, weights: Array, out: Array) -> None:
        out.fill(0)
        self._call(_sparse_products, self._rows, rows, weights, out, True)

    def sparse_add(self, rows: Array, slopes: Array, out: Array) -> None:
        self._call(_sparse_products, self._rows, rows, out, slopes, False)

    def activate(self, kind: int, values: Array, biases: Array) -> None:
        self._call(_activate, kind, values, biases)

    def pull_back(self, kind: int, values: Array, slopes: Array, sums: Array) -> None:
        self._call(_pull_back, kind, values, slopes, sums)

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
        self._call(
            _to_slopes, with_loss(data), rows, scores, biases, importances, share, loss, sums, self._line
        )

    def stepper(
        self,
        update: Update,
        x: Array,
        a: Array | None,
        b: Array | None,
        penalty: Penalty,
    ) -> Callable[[Array, float, int, float], None]:
        fixed = (
            x,
            a,
            b,
            tuple(map(x.dtype.type, update.constants)),
            penalty.n_weights,
            penalty.l1,
            penalty.l2,
            float(np.finfo(x.dtype).tiny),
        )
        kernel = _step_kernel(update.formula).bound(*fixed, x, 1.0, 1, 1.0, 0, 0)

        def step(*given: Any) -> None:
            def task(pieces: Pieces) -> None:
                for piece in pieces:
                    kernel(*fixed, *given, *piece)

            if len(x) < _THREADED:
                kernel(*fixed, *given, 0, len(x))
            else:
                share_out(task, len(x), 8, None)

        return step


@Kernel
def _gather(rows: Rows, order: Array, out: Array) -> None:
    last = len(order) - 1
    for r in range(len(order)):
        prefetch_row(rows, get(order, min(r + 2, last), 0), 0)
        sum_contiguous(out.shape[1], _copy_entry, (load(rows, get(order, r, 0), None), out[r]))


@inlined
def _copy_entry(j: int, shared: Any) -> float:
    put(shared[1], j, value(shared[0], j))
    return 0.0


@Kernel
def _sparse_products(rows: Rows, order: Array, by_feature: Array, by_row: Array, forward: bool) -> None:
    """For each entry, add its multiple of a line of one matrix to a line of the other."""
    units = by_row.shape[1]
    for r in range(len(order)):
        row = load(rows, get(order, r, 0), None)
        for p in range(row.size):
            prefetch_span(by_feature, column(row, min(p + 6, row.size - 1)) * units, units)
            line, entry = by_feature[column(row, p)], like(value(row, p), by_row[0, 0])
            sum_contiguous(
                units, _add_multiple, (by_row[r], line, entry) if forward else (line, by_row[r], entry)
            )


@inlined
def _add_multiple(k: int, shared: Any) -> float:
    target, source, factor = shared
    put(target, k, get(target, k, factor) + factor * get(source, k, factor))
    return 0.0


@Kernel
def _activate(kind: int, values: Array, biases: Array) -> None:
    for r in range(len(values)):
        if kind == RELU:
            sum_contiguous(len(biases), _activate_unit, (RELU, values[r], biases, biases[0]))
        else:
            sum_contiguous(len(biases), _activate_unit, (kind, values[r], biases, biases[0]))


@inlined
def _activate_unit(k: int, shared: Any) -> float:
    kind, line, biases, typed = shared
    put(line, k, activated(kind, get(line, k, typed) + get(biases, k, typed)))
    return 0.0


@Kernel
def _pull_back(kind: int, values: Array, slopes: Array, sums: Array) -> None:
    for k in range(len(sums)):
        sums[k] = 0
    for r in range(len(values)):
        sum_contiguous(len(sums), _pull_back_unit, (kind, values[r], slopes[r], sums, sums[0]))


@inlined
def _pull_back_unit(k: int, shared: Any) -> float:
    kind, line, slopes, sums, typed = shared
    slope = pulled_back(kind, get(line, k, typed), get(slopes, k, typed))
    put(slopes, k, slope)
    put(sums, k, get(sums, k, typed) + slope)
    return 0.0


@Kernel
def _to_slopes(
    data: Data,
    rows: Array,
    scores: Array,
    biases: Array,
    importances: Array,
    share: float,
    loss: Array,
    sums: Array,
    line: Array,
) -> None:
    for k in range(len(sums)):
        sums[k] = 0
    for r in range(len(rows)):
        i = get(rows, r, 0)
        for k in range(len(line)):
            line[k] = scores[r, k] + biases[k]
        loss[0] += share * or_one(importances, i) * loss_and_slopes(data, i, line)
        for k in range(len(line)):
            # A slope that is nearly too small for float32 would slow every product that it enters.
            scores[r, k] = 0.0 if abs(line[k]) < 1e-25 else share * or_one(importances, i) * line[k]
        for k in range(len(sums)):
            sums[k] += scores[r, k]


@inlined
def _flushed(number: float, least: float) -> float:
    """Unused weights and their state decay into subnormal numbers, on which arithmetic is slow."""
    return like(0, number) if abs(number) < least else number


@inlined
def _step_parameter(p: int, shared: Any) -> float:
    formula, first, x, a, b, constants, gradient, size, l1, l2, t, travel, least_weight, least_state = shared
    j, zero = first + p, like(0, size)
    w, state = get(x, j, zero), (get(a, j, zero), get(b, j, zero))
    new = formula(w, get(gradient, j, zero) + l2 * w, *state, size, l1, t, travel, constants)
    put(x, j, _flushed(like(new[0], w), least_weight))
    put(a, j, _flushed(like(new[1], w), least_state))
    put(b, j, _flushed(like(new[2], w), least_state))
    return 0.0


@cache
def _step_kernel(formula: Callable[..., Any]) -> Kernel:
    def step_parameters(
        x: Array,
        a: Any,
        b: Any,
        constants: Any,
        n_penalised: int,
        l1: float,
        l2: float,
        tiny: float,
        gradient: Array,
        size: float,
        t: int,
        travel: float,
        start: int,
        end: int,
    ) -> None:
        w, middle = x[0], min(max(n_penalised, start), end)
        for first, last, on in ((start, middle, 1.0), (middle, end, 0.0)):
            rule = (
                like(size, w),
                like(on * l1, w),
                like(on * l2, w),
                t,
                travel,
                like(tiny**0.3, w),
                like(tiny**0.8, w),
            )
            sum_contiguous(
                last - first, _step_parameter, (formula, first, x, a, b, constants, gradient, *rule)
            )

    return Kernel(step_parameters, formula)
