"""Where a stream keeps its numbers. Saved models use this order, so changing it changes their format.

The table has a line per feature. For dense rows it is stored field by field, so that loops over features
vectorise. For sparse rows it is stored line by line, and only features that have occurred have one.
Each output has a line too, for its target and its intercept.
"""

from typing import Any, NamedTuple

import numpy as np

from sksg.backends.cpu.rows.intrinsics import get, present, put, sum_contiguous, sum_indexed
from sksg.compiling.inlining import inlined
from sksg.core.problem import Array

# A line's fields. A value `x` is learnt from as `(x - CENTRE) * INVERSE`.
CENTRE, INVERSE, LOW, HIGH = 0, 1, 2, 3
NONZERO, FIRST, SECOND = 4, 5, 6  # Weighted sums: of the non-zeros, and of two powers of `x - CENTRE`.
RATIO = 7  # The scale that the penalty is stated in, times `INVERSE`.
LAST = 8  # The clock at the previous step.
MARK = 9  # The clock when a sparse row last stored the feature.
OUTLIER_CHECKED = 10  # Whether the first values have been checked for a wild one.
# Then, for each of these, a field per output.
WEIGHTS = 11
WEIGHT, INVERSE_RATE, MEAN, SUBGRADIENT = range(4)
# An output's line has one of each, for the intercept, and then these.
OWN_L1, OWN_L2, OWN_PARAMETER, GIVEN_PARAMETER = range(WEIGHTS + 4, WEIGHTS + 8)
OUTPUT_FIELDS = WEIGHTS + 8

# The tally starts with the stream's running numbers.
CLOCK = 0  # Rows behind the model.
ROWS, TOTAL_WEIGHT = 1, 2  # Rows behind the scaler, and their weight.
SQUARED_NORM, SQUARED_SLOPE, LOSS = 3, 4, 5  # Two running means, and the sum for the current call.
NEXT_REVIEW, USED, N_CENTRED = 6, 7, 8
GIVEN_MODEL = 9  # Whether a given model is still waiting for reliable units.
# Then come its settings.
FORM, L1, L2, BIAS, STANDARDIZE, TARGETS, RATE, MEMORY, BALANCED, N_CLASSES = range(10, 20)
ROUNDING = 20
# The penalty is `L1` and `L2` times `ALPHA`. That is 1, or `ALPHA_FACTOR` times the closed form of the three
# numbers that follow, which are as of the last review.
ALPHA, ALPHA_FACTOR, SPREAD, N_VARYING, REVIEWED_ROWS = range(21, 26)
# Last, each class has its label, its weight and its total.
CLASSES = 26
LABELS, COUNTS, AMOUNTS = range(3)
"""The kinds of `TARGETS`: classes; a positive target under a log link; any other."""
PLAIN, SOFTMAX, LINEAR, SCALE_FREE = range(4)
"""The loss's `FORM`. The last two grow linearly with the target's units; the last's parameter has none."""


class State(NamedTuple):
    table: Array
    outputs: Array
    """Their lines, field by field."""
    tally: Array
    slots: Array | None
    """For sparse rows, each feature's line. Line 0 stands for all that have not occurred, and stays zero."""
    lists: Array | None
    """For sparse rows: each line's feature; the centred lines; the current row's lines."""
    scratch: Array
    factors: Array
    """Fixed standard units for the penalty, or empty."""


def is_consistent(width: int, features: Array | None, lines: Array, outputs: Array, tally: Array) -> bool:
    """Return whether kernels, which check no index, can work on these arrays of a saved stream."""
    if (lines.ndim, outputs.ndim, tally.ndim) != (2, 2, 1) or len(tally) < CLASSES:
        return False
    n_outputs, n_classes = outputs.shape[1], tally[N_CLASSES]
    if features is None:
        one_line_each = len(lines) == width
    else:
        own = np.unique(features[1:])
        one_line_each = len(features) == len(lines) == 1 + np.count_nonzero((own >= 0) & (own < width))
    return bool(
        one_line_each
        and lines.shape == (tally[USED], WEIGHTS + 4 * n_outputs)
        and len(outputs) == OUTPUT_FIELDS
        and len(tally) == CLASSES + 3 * n_classes
        and n_classes in (0, n_outputs if n_outputs > 1 else 2)
        and all(array.dtype == np.float64 for array in (lines, outputs, tally))
    )


class Line(NamedTuple):
    values: Array
    start: int
    stride: int


@inlined
def line_at(state: State, slot: int) -> Line:
    if present(state.slots):
        return Line(state.table, slot * state.table.shape[1], 1)
    return Line(state.table, slot, state.table.shape[1])


@inlined
def output_line(state: State, k: int) -> Line:
    return Line(state.outputs, k, state.outputs.shape[1])


@inlined
def read(line: Line, field: int) -> float:
    return get(line.values, line.start + field * line.stride, 0.0)


@inlined
def write(line: Line, field: int, value: float) -> None:
    put(line.values, line.start + field * line.stride, value)


@inlined
def add(line: Line, field: int, value: float) -> None:
    write(line, field, read(line, field) + value)


@inlined
def field_of(kind: int, k: int, n_outputs: int) -> int:
    return WEIGHTS + kind * n_outputs + k


@inlined
def past(tally: Array, clock: float) -> float:
    """Return how many rows the model remembers."""
    return min(clock, tally[MEMORY])


@inlined
def entry_line(state: State, p: int) -> Line:
    """Return the line of the current row's entry `p`."""
    return line_at(state, get(state.lists, 2 * len(state.table) + p, p))


@inlined
def each_entry(state: State, size: int, term: Any, shared: Any) -> Any:
    """Sum `term(p, shared)` over the row's entries. A dense table's idle lines spare it a scalar tail."""
    if present(state.slots):
        return sum_indexed(size, term, shared)
    return sum_contiguous(state.table.shape[1], term, shared)
