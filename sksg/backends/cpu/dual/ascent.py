"""Dual coordinate ascent for a linear model with a penalty.

Each row holds a tangent of its loss, and the weights minimise the mean of the tangents plus the
penalty. The intercept has no penalty, so it gets one around its value after the previous sweep.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sksg.backends.base.data import Data
from sksg.backends.cpu.dual.primal import PrimalWeights, Weights, move_weight
from sksg.backends.cpu.passes.linear import CpuPasses
from sksg.backends.cpu.rows.access import Row, load, row_buffer
from sksg.backends.cpu.rows.intrinsics import call, get, per_output, prefetch, present, put
from sksg.backends.cpu.rows.model import (
    first_intercept,
    loss_and_slopes,
    or_one,
    prefetch_ahead,
    target,
    with_loss,
)
from sksg.backends.cpu.rows.threads import piece_length
from sksg.backends.cpu.rows.unit_weights import UnitChange, in_data_units, score_row, step_along
from sksg.backends.cpu.rows.weights import n_outputs
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Bindings, Kernel, Subroutine
from sksg.core.problem import Array
from sksg.core.sampler import Sampler
from sksg.core.sweep import Ascent
from sksg.formulas.implicit import implicit_piecewise, implicit_softmax

_MAX_REVISITS = 30
_SWEEPS_PER_BALANCE = 5


class Tangents(NamedTuple):
    slopes: Array
    """Per row and output, without the row's weight."""
    facts: Array
    """Per row: its squared norm, the value of its tangent at score 0, and its gap at the last visit."""
    bias: float
    """The square of the intercept's feature. A larger one frees the intercept but slows the rest."""
    step: int
    """The address of the loss's implicit step."""
    gain: float = 0.0
    """What turns a slope into a move: one over the rows times the `PrimalWeights`'s strength."""


class DualSweeper:
    def __init__(self, problem: CpuPasses, x: Array, smoothing: float) -> None:
        # A threshold is in standard units, so L1 gains nothing from stretching.
        self._data, self._unit_change = (problem.standard, None) if problem.l1 else problem.for_linear_steps
        step = _step_address(problem.loss.implicit_step, problem.loss.dual_form)
        self._data = with_loss(self._data._replace(smoothing=float(smoothing)))
        data, norms, self._call = self._data, problem.norms, Bindings().call
        outputs, facts = data.shape.outputs or 1, np.zeros((len(norms), 3))
        facts[:, 0] = np.maximum(norms - data.bias, 0)
        self._typical_norm = float(facts[problem.physical(None), 0].mean())
        bias = data.bias * (self._typical_norm / 20 + 100 * (problem.l2 or problem.l1))
        self._tangents = Tangents(np.zeros((len(norms), outputs)), facts, bias, step)
        strongest = float(problem.row_smoothness().mean()) / problem.n_rows or 1.0
        self._primal = PrimalWeights(x, problem.penalty, strongest)
        self._problem, self._x, self._length = problem, x, piece_length(problem.row_work)
        self._buffer = row_buffer(data.rows, data.shape.features, outputs)
        self._scratch = np.zeros((3, outputs))
        self._imbalance, self._sampler = np.zeros(outputs), Sampler(0)
        self._recent_gaps, self._n_sweeps, self._next_balance = np.zeros(len(norms)), 0, _SWEEPS_PER_BALANCE
        self._balanced_at = x[:-outputs].copy(), self._tangents.slopes.copy()

    def __call__(self, order: Array) -> Ascent:
        problem, primal, n = self._problem, self._primal, len(order)
        order, intercepts = problem.physical(order), self._x[problem.n_penalised :]
        if self._n_sweeps == self._next_balance:
            self._balance()
        self._n_sweeps, self._weights = self._n_sweeps + 1, primal.recentred()
        self._tangents = tangents = self._tangents._replace(gain=1 / (primal.strength * n))
        before = intercepts.copy()
        intercepts -= tangents.bias * tangents.gain * self._imbalance

        # Most of the gap sits in a few rows that resemble each other, so those go first, several times.
        self._recent_gaps = np.maximum(np.sqrt(np.abs(tangents.facts[:, 2])), self._recent_gaps / 2)
        hard = order[self._recent_gaps[order] > 3 * self._recent_gaps.sum() / n]
        revisits = min(_MAX_REVISITS, n // len(hard)) if len(hard) else 0
        with in_data_units(self._x, self._unit_change):
            for _ in range(revisits):
                self._visit(self._sampler.shuffled(hard))
            loss, gap, floor = self._visit(order)
        problem.evaluations += n + revisits * len(hard)

        # The bound holds at the best intercept, which is taken to be this near.
        leeway = np.maximum(10 * np.abs(intercepts - before), problem.target_size)
        level = float(floor + self._imbalance @ intercepts - np.abs(self._imbalance) @ leeway) / n
        bound, weights_gap = primal.bound_and_gap(level)
        return Ascent(loss / n, gap / n + weights_gap, bound)

    def _balance(self) -> None:
        # Weights and slopes circle each other, and a fixed interval could drive that like a swing.
        self._next_balance += max(_SWEEPS_PER_BALANCE, self._n_sweeps // 4)
        now = self._x[: self._problem.n_penalised].copy(), self._tangents.slopes.copy()
        weights, slopes = (float(np.linalg.norm(a - b)) for a, b in zip(now, self._balanced_at, strict=True))
        self._balanced_at = now
        if weights and slopes:
            self._primal.balance(self._typical_norm**0.5 * slopes / (self._problem.n_rows * weights))

    def _visit(self, order: Array) -> list[float]:
        sums = np.zeros(3)
        for start in range(0, len(order), self._length):
            state = self._tangents, self._weights, self._scratch, self._imbalance
            sums += self._call(
                _ascend,
                self._data,
                self._unit_change,
                self._buffer,
                order[start : start + self._length],
                *state,
            )
        return sums.tolist()


@cache
def _step_address(own_step: Any, dual_form: Any) -> int:
    def own(centre: float, y: float, p: float, reach: float, guess: float) -> tuple[float, float]:
        return own_step(centre, y, p, reach, guess)

    def piecewise(centre: float, y: float, p: float, reach: float, guess: float) -> tuple[float, float]:
        return implicit_piecewise(dual_form, centre, y, p, reach)

    return Subroutine(own if own_step else piecewise, own_step, dual_form).bound(0.0, 0.0, 0.0, 0.0, 0.0)


@inlined
def _smoothed_loss(data: Data, tangents: Tangents, i: int, scores: Array) -> float:
    """Return row `i`'s weighted envelope, whose slope is that of an implicit step over its width."""
    loss, width = 0.0, data.smoothing
    for k in range(n_outputs(data.shape)):
        given = scores[k], target(data, i, k), data.loss_parameters[k], width, 0.0
        slope, level = call(tangents.step, given, (0.0, 0.0))
        loss += level + slope * (scores[k] - width * slope / 2)
    return or_one(data.weights, i) * loss


@Kernel
def _ascend(
    data: Data,
    unit_change: UnitChange | None,
    buffer: Row | None,
    order: Array,
    tangents: Tangents,
    weights: Weights,
    scratch: Array,
    imbalance: Array,
) -> tuple[float, float, float]:
    x, outputs, loss, gap, floor = weights.x, n_outputs(data.shape), 0.0, 0.0, 0.0
    z, moves = per_output(scratch[0], data.shape.outputs), per_output(scratch[1], data.shape.outputs)
    width = (
        data.smoothing
    )  # It lengthens each step's reach, and lowers each tangent by `width * slope^2 / 2`.
    for s in range(len(order)):
        coming, i = prefetch_ahead(data, order, s), get(order, s, 0)
        prefetch(tangents.slopes, coming * outputs)
        prefetch(tangents.facts, coming * 3)
        row, weight, slopes = load(data.rows, i, buffer), or_one(data.weights, i), tangents.slopes[i]
        score_row(unit_change, row, data.shape, x, 1.0, z)
        reach = weight * tangents.gain * (tangents.facts[i, 0] + tangents.bias) + 1e-100
        under = tangents.facts[i, 1]
        for k in range(outputs):
            moves[k], under = z[k], under + slopes[k] * z[k]
            z[k] += reach * slopes[k]
        value = _smoothed_loss(data, tangents, i, moves) if width else loss_and_slopes(data, i, moves)
        tangents.facts[i, 2] = value - weight * under
        loss, gap, level = loss + value, gap + tangents.facts[i, 2], 0.0

        if present(data.shape.outputs) and data.softmax:
            label = int(get(data.targets, i, 0.0))
            for k in range(outputs):
                # Newton's method starts between the old probabilities and those that the scores give.
                blend = (reach * slopes[k] + moves[k] / weight) / (reach + 1)
                moves[k] = max(blend + (k == label), 1e-200)
            level = implicit_softmax(z, label, reach, moves)
            moves[label] -= 1
        else:
            for k in range(outputs):
                y, parameter = target(data, i, k), data.loss_parameters[k]
                moves[k], part = call(
                    tangents.step, (z[k], y, parameter, reach + width, slopes[k]), (0.0, 0.0)
                )
                level += part - width * moves[k] * moves[k] / 2
        tangents.facts[i, 1], floor, moved = level, floor + weight * level, False
        for k in range(outputs):
            change = weight * (moves[k] - slopes[k])
            slopes[k], moves[k], moved = moves[k], -tangents.gain * change, moved or change != 0
            imbalance[k] += data.bias * change
            at = first_intercept(data.shape) + k
            put(x, at, get(x, at, 0.0) + tangents.bias * moves[k])
        if moved:
            step_along(unit_change, row, data.shape, moves, move_weight, weights)
    return loss, gap, floor
