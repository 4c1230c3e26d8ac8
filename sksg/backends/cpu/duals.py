"""Dual coordinate ascent for a linear model with L2.

Each row holds a tangent of its loss, and the weights minimise the mean of the tangents plus the
penalty. The intercept has no penalty, so it gets one around its value after the previous sweep.
"""

from typing import NamedTuple

import numpy as np

from sksg.backends.cpu.intrinsics import get, per_output, prefetch, present, put
from sksg.backends.cpu.model import (
    Data,
    first_intercept,
    loss_and_slopes,
    or_one,
    prefetch_ahead,
    score,
    target,
)
from sksg.backends.cpu.rows import Row, load, row_buffer
from sksg.backends.cpu.threads import piece_length
from sksg.backends.cpu.weights import add_row, n_outputs
from sksg.formulas.implicit import implicit, implicit_softmax
from sksg.formulas.losses import SOFTMAX
from sksg.jit import Kernel
from sksg.problem import Array, Ascent
from sksg.sampling import Sampler

_RELAXED = (
    0.7  # Understating how far a step moves the scores lengthens it, which saves a third of the sweeps.
)
_MAX_REVISITS = 30


class Tangents(NamedTuple):
    slopes: Array
    """Per row and output, without the row's weight."""
    facts: Array
    """Per row: its squared norm, the value of its tangent at score 0, and its gap at the last visit."""
    gain: float
    """What turns a slope into a move: 1 / (l2 n)."""
    bias: float
    """The square of the intercept's feature. A larger one frees the intercept but slows the rest."""


class DualSweeper:
    def __init__(
        self, data: Data, x: Array, norms: Array, l2: float, rows: Array, row_work: float, target_size: float
    ) -> None:
        outputs, facts = data.shape.outputs or 1, np.zeros((len(norms), 3))
        facts[:, 0] = np.maximum(norms - data.bias, 0)
        bias = data.bias * (float(facts[rows, 0].mean()) / 100 + 100 * l2)
        self._tangents = Tangents(np.zeros((len(norms), outputs)), facts, 1 / (l2 * len(rows)), bias)
        self._data, self._x, self._l2, self._length = data, x, l2, piece_length(row_work)
        self._buffer, self._scratch = (
            row_buffer(data.rows, data.shape.features, outputs),
            np.zeros((3, outputs)),
        )
        self._imbalance, self._sampler = np.zeros(outputs), Sampler(0)
        self._leeway, self._unrest = 0.05 * target_size, np.zeros(len(norms))

    def __call__(self, order: Array) -> Ascent:
        x, tangents, n, outputs = self._x, self._tangents, len(order), len(self._imbalance)
        before = x[-outputs:].copy()
        x[-outputs:] -= tangents.bias * tangents.gain * self._imbalance
        # Most of the gap sits in a few rows that resemble each other, so those go first, several times.
        self._unrest = np.maximum(np.sqrt(np.abs(tangents.facts[:, 2])), self._unrest / 2)
        hard = order[self._unrest[order] > 3 * self._unrest.sum() / n]
        revisits = min(_MAX_REVISITS, n // len(hard)) if len(hard) else 0
        for _ in range(revisits):
            self._visit(self._sampler.shuffled(hard))
        loss, gap, floor = self._visit(order)
        # The bound holds at the best intercept, which is taken to be this near.
        doubt = np.abs(self._imbalance) @ np.maximum(3 * np.abs(x[-outputs:] - before), self._leeway)
        bound = (floor + self._imbalance @ x[-outputs:] - doubt) / n - self._l2 / 2 * (
            x[:-outputs] @ x[:-outputs]
        )
        return Ascent(n + revisits * len(hard), loss / n, gap / n, float(bound))

    def _visit(self, order: Array) -> list[float]:
        sums = np.zeros(3)
        for start in range(0, len(order), self._length):
            part = order[start : start + self._length]
            sums += _ascend(
                self._data, self._buffer, self._tangents, part, self._x, self._scratch, self._imbalance
            )
        return sums.tolist()


@Kernel
def _ascend(
    data: Data,
    buffer: Row | None,
    tangents: Tangents,
    order: Array,
    x: Array,
    scratch: Array,
    imbalance: Array,
) -> tuple[float, float, float]:
    outputs, loss, gap, floor = n_outputs(data.shape), 0.0, 0.0, 0.0
    z, moves = per_output(scratch[0], data.shape.outputs), per_output(scratch[1], data.shape.outputs)
    for s in range(len(order)):
        coming, i = prefetch_ahead(data, order, s), get(order, s, 0)
        prefetch(tangents.slopes, coming * outputs)
        prefetch(tangents.facts, coming * 3)
        row, weight, slopes = load(data.rows, i, buffer), or_one(data.weights, i), tangents.slopes[i]
        score(row, data.shape, x, 1.0, z)
        reach = weight * tangents.gain * (tangents.facts[i, 0] + tangents.bias) * _RELAXED + 1e-100
        under = tangents.facts[i, 1]
        for k in range(outputs):
            moves[k], under = z[k], under + slopes[k] * z[k]
            z[k] += reach * slopes[k]
        value = loss_and_slopes(data, i, moves)
        tangents.facts[i, 2] = value - weight * under
        loss, gap, level = loss + value, gap + tangents.facts[i, 2], 0.0

        if present(data.shape.outputs) and data.loss == SOFTMAX:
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
                moves[k], part = implicit(data.loss, z[k], y, parameter, reach, slopes[k])
                level += part
        tangents.facts[i, 1], floor, moved = level, floor + weight * level, False
        for k in range(outputs):
            change = weight * (moves[k] - slopes[k])
            slopes[k], moves[k], moved = moves[k], -tangents.gain * change, moved or change != 0
            imbalance[k] += data.bias * change
            at = first_intercept(data.shape) + k
            put(x, at, get(x, at, 0.0) + tangents.bias * moves[k])
        if moved:
            add_row(row, data.shape, moves, x)
    return loss, gap, floor
