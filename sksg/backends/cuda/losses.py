"""A row's loss on the device. Kernels take the targets as `targets_of` gives them."""

from collections.abc import Callable
from typing import Any

import cupy

from sksg.backends.arrays.losses import ArrayLosses
from sksg.backends.base.data import Data
from sksg.backends.cuda.bridge import for_each
from sksg.backends.cuda.lanes import add_up, first_item, item_stride
from sksg.core.problem import Array
from sksg.formulas.losses import LOSSES
from sksg.formulas.pointwise import envelope
from sksg.formulas.softmax import softmax

SOFTMAX = -1
_FUNCTIONS = list(dict.fromkeys(loss.function for loss in LOSSES.values()))
_KINKED = list(dict.fromkeys(loss.dual_form for loss in LOSSES.values() if not loss.smooth))


class CudaLosses(ArrayLosses):
    """Every pass needs the slopes, so one kernel gives them. Array code would launch some fifteen."""

    def __init__(self) -> None:
        super().__init__(cupy)

    def total_and_slopes(self, data: Data, order: Array, scores: Array) -> tuple[float, Array]:
        slopes, total = scores.reshape(len(order), -1).copy(), cupy.zeros(1)
        for_each(_to_slopes, len(order), *targets_of(data), order, slopes, total)
        return float(total[0]), slopes


def targets_of(data: Data) -> tuple[Any, ...]:
    """The first is the formula's number, so that one kernel serves all losses."""
    code = _KINKED.index(data.loss.dual_form) if data.smoothing else _FUNCTIONS.index(data.loss.function)
    return (
        SOFTMAX if data.softmax else code,
        data.targets,
        data.weights,
        data.loss_parameters,
        float(data.smoothing),
    )


def _by_number(first: Any, *others: Any) -> Callable[..., Any]:
    """Return the device function that calls the formula of a given number."""
    rest: Any = _by_number(*others) if others else None

    def chosen(code: int, z: float, y: float, p: float, width: float) -> Any:
        if code == 0:
            return first(z, y, p, width)
        return rest(code - 1, z, y, p, width)

    def only(code: int, z: float, y: float, p: float, width: float) -> Any:
        return first(z, y, p, width)

    return chosen if others else only


def _as_it_is(function: Any) -> Callable[..., Any]:
    def exact(z: float, y: float, p: float, width: float) -> Any:
        return function(z, y, p)

    return exact


def _with_kinks_rounded(dual_form: Any) -> Callable[..., Any]:
    def rounded(z: float, y: float, p: float, width: float) -> Any:
        centre, margin, softness, low, high = dual_form(y, p)
        value, slope, _ = envelope(z, width, centre, margin, softness, low, high)
        return value, slope

    return rounded


_exact, _smoothed = _by_number(*map(_as_it_is, _FUNCTIONS)), _by_number(*map(_with_kinks_rounded, _KINKED))


def or_one(per_row: Array, i: int) -> float:
    return per_row[i] if per_row.size > 0 else 1.0


def _target(targets: Array, i: int, k: int, outputs: int) -> float:
    """A class number stands for one class against the rest."""
    if targets.shape[1] < outputs:
        return 1.0 if targets[i, 0] == k else -1.0
    return targets[i, k]


def loss_and_slopes(
    code: int, targets: Array, weights: Array, parameters: Array, smoothing: float, i: int, line: Array
) -> float:
    """Return row `i`'s weighted loss, and overwrite its `line` of scores with the weighted slopes."""
    loss = 0.0
    if code == SOFTMAX:
        loss = softmax(line, int(targets[i, 0]))
    for k in range(len(line)):
        value, slope = 0.0, line[k]
        if code != SOFTMAX:
            y = _target(targets, i, k, len(line))
            if smoothing > 0:
                value, slope = _smoothed(code, line[k], y, parameters[k], smoothing)
            else:
                value, slope = _exact(code, line[k], y, parameters[k], smoothing)
        line[k] = or_one(weights, i) * slope
        loss += value
    return or_one(weights, i) * loss


def _to_slopes(
    code: int,
    targets: Array,
    weights: Array,
    parameters: Array,
    smoothing: float,
    order: Array,
    lines: Array,
    total: Array,
) -> None:
    loss = 0.0
    for r in range(first_item(), order.size, item_stride()):
        loss += loss_and_slopes(code, targets, weights, parameters, smoothing, int(order[r]), lines[r])
    add_up(total, 0, loss)
