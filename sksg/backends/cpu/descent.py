"""The kernel for the commonest sweep: single rows, `w -= step * g`, no penalty but L2.

It does what `sweeps.row_sweep` would, up to three times as fast on short rows. It is compiled per
loss and carries no optional state. And on dense rows with one output, a step's update is folded
into the next row's dot product, so that the processor need not wait for one before the other:

    a . (w + c p) = a . w + c (a . p)      p: the previous row, c: its pending coefficient
"""

from functools import cache
from typing import Any

from numba import uint64
from numba.extending import register_jitable

from sksg.backends.cpu.intrinsics import get, per_output, prefetch, present, put, sum_contiguous
from sksg.backends.cpu.model import Data, first_intercept, loss_and_slopes, or_one, prefetch_ahead, score
from sksg.backends.cpu.rows import Row, load, value
from sksg.backends.cpu.weights import add_row, n_outputs
from sksg.jit import Kernel
from sksg.problem import Array


@register_jitable
def _update_and_dot(p: int, shared: tuple[Row, Row, float, Array]) -> tuple[float, float]:
    row, previous, pending, x = shared
    entry, before, weight = value(row, p), value(previous, p), get(x, p, 0.0)
    put(x, p, weight + pending * before)
    return entry * weight, entry * before


@register_jitable
def _rescale(data: Data, x: Array, scale: float) -> None:
    for j in range(first_intercept(data.shape)):
        x[j] *= scale


@register_jitable
def _any_nonzero(values: Array, count: int) -> bool:
    found = False
    for k in range(count):
        found |= values[k] != 0
    return found


@cache
def plain_sweep(loss_code: int) -> Kernel:
    """Return the kernel that takes steps `start` to `end` of a sweep.

    The weights are `scale` times what `x` holds. The kernel returns the sum of the rows' losses and
    the new scale, which is 1 at the end of the sweep.
    """

    def descend(
        fixed: tuple[Data, Any, Array, Array, Array, float],
        order: Array,
        sizes: Array,
        scale: float,
        start: int,
        end: int,
    ) -> tuple[float, float]:
        given, buffer, x, scratch, boosts, l2 = fixed
        data = Data(loss_code, *given[1:])
        outputs, intercepts = n_outputs(data.shape), first_intercept(data.shape)
        slopes = per_output(scratch, data.shape.outputs)
        overlaps = not present(data.rows.columns) and not present(data.shape.outputs)
        previous, pending, loss = load(data.rows, int(order[start]), buffer), 0.0, 0.0
        intercept = x[intercepts]  # In a register, for a single output.
        for s in range(start, end):
            coming = prefetch_ahead(data, order, s)
            if len(boosts):
                prefetch(boosts, coming)
            i = get(order, s, 0)
            row = load(data.rows, i, buffer)
            if overlaps:
                stale, overlap = sum_contiguous(row.size, _update_and_dot, (row, previous, pending, x))
                slopes[0] = scale * (stale + pending * overlap) + intercept
            else:
                score(row, data.shape, x, scale, slopes)
            loss += loss_and_slopes(data, i, slopes)

            size = sizes[uint64(s if len(sizes) > 1 else 0)]
            scale *= 1 - size * l2
            if not 1e-100 < abs(scale) < 1e100:
                _rescale(data, x, scale)
                scale = 1.0
            rate = -size * or_one(boosts, i)
            if overlaps:
                previous, pending = row, slopes[0] * (rate / scale)
                intercept += slopes[0] * (rate * data.bias)
            elif _any_nonzero(slopes, outputs):  # Rows beyond a hinge's margin cost only their dot product.
                for k in range(outputs):
                    x[uint64(intercepts + k)] += slopes[k] * (rate * data.bias)
                    slopes[k] *= rate / scale
                add_row(row, data.shape, slopes, x)
        if overlaps:
            sum_contiguous(previous.size, _update_and_dot, (previous, previous, pending, x))
            x[intercepts] = intercept
        if end == len(order):
            _rescale(data, x, scale)
            scale = 1.0
        return loss, scale

    return Kernel(descend, variant=loss_code)
