"""Linear steps on sparse rows, with the weights stretched to the units of the data.

Reading an entry in standard units takes two look-ups besides its weight, and a step reads it twice. With
stretched weights a score takes none and a step one, which halves the time on text.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numba import types

from sksg.backends.base.data import Shape
from sksg.backends.cpu.rows.access import Row
from sksg.backends.cpu.rows.intrinsics import get
from sksg.backends.cpu.rows.model import score
from sksg.backends.cpu.rows.weights import for_each_weight, n_outputs
from sksg.compiling.inlining import inlined, overload
from sksg.core.problem import Array
from sksg.core.scaling import Units


class UnitChange(NamedTuple):
    factor: Array
    squares: Array
    centred: Array
    """The features that have a centre."""
    centres: Array


def unit_change_of(units: Units) -> UnitChange:
    centred = np.flatnonzero(units.centre != 0)
    return UnitChange(np.array(units.factor), units.factor**2, centred, units.centre[centred])


@contextmanager
def in_data_units(x: Array, unit_change: UnitChange | None) -> Iterator[None]:
    """Hold the weights in `x` stretched for a while."""
    if unit_change:
        weights = x.reshape(len(unit_change.factor) + 1, -1)[:-1]
        weights *= unit_change.factor[:, None]
    yield
    if unit_change:
        weights /= unit_change.factor[:, None]


# Without a stretch, these two take rows in standard units; with one, raw rows.


@inlined
def score_row(unit_change: Any, row: Row, shape: Shape, x: Array, scale: float, out: Array) -> None:
    score(row, shape, x, scale, out)
    if unit_change is not None:
        for k in range(n_outputs(shape)):
            shift = 0.0
            for q in range(len(unit_change.centred)):
                shift += get(unit_change.centres, q, 0.0) * get(x, _place(unit_change, shape, q, k), 0.0)
            out[k] -= scale * shift


@inlined
def step_along(unit_change: Any, row: Row, shape: Shape, sizes: Array, action: Any, context: Any) -> None:
    """Call `action` as `for_each_weight` does, with the moves of a step along the row."""
    for_each_weight(_direction(unit_change, row), shape, sizes, action, context)
    if unit_change is not None:
        for q in range(len(unit_change.centred)):
            j = get(unit_change.centred, q, 0)
            amount = -get(unit_change.centres, q, 0.0) * get(unit_change.squares, j, 0.0)
            for k in range(n_outputs(shape)):
                action(_place(unit_change, shape, q, k), j, amount * sizes[k], context)


@inlined
def _place(unit_change: UnitChange, shape: Shape, q: int, k: int) -> int:
    return get(unit_change.centred, q, 0) * n_outputs(shape) + k


def _direction(unit_change: UnitChange | None, row: Row) -> Row:
    raise TypeError("Only a kernel can call this.")


@overload(_direction)
def _choose_direction(unit_change: Any, row: Any) -> Any:
    if unit_change == types.none:
        return lambda unit_change, row: row
    return lambda unit_change, row: Row(
        row.values, row.columns, row.start, row.size, None, unit_change.squares, None
    )
