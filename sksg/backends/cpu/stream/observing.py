"""Show a row and its targets to the streaming scaler."""

from sksg.backends.cpu.rows.access import Row, column, value
from sksg.backends.cpu.rows.intrinsics import get, prefetch_span, present, put, sum_contiguous
from sksg.backends.cpu.stream import layout as at
from sksg.backends.cpu.stream.layout import Line, State, entry_line, line_at, output_line, read, write
from sksg.backends.cpu.stream.scaler import admit, begin, count, rescale, shift_intercepts
from sksg.compiling.inlining import inlined
from sksg.core.problem import Array
from sksg.core.scaling import LAST_DIGITS

OUTLIER = 30  # A row this many times beyond the admitted range teaches only the scaler.


@inlined
def observe(state: State, row: Row, weight: float, mean_weight: float) -> tuple[int, float, float]:
    """Leave the row's values in `scratch`, within the scaler's ranges.

    Return their number, their worst excess, and the weight with which they have yet to be counted.
    """
    size, tally, values = row.size, state.tally, state.scratch
    if present(state.slots):
        size, outside = _list_entries(state, row)
    else:
        outside = sum_contiguous(size, _copy, (state, row))
    if not outside and tally[at.ROWS] > 1:
        return size, 1.0, weight
    excess = 1.0
    for p in range(size):
        line = entry_line(state, p)
        if tally[at.ROWS] == 1 and tally[at.BIAS]:
            shift_intercepts(state, line, values[p])
            begin(line, values[p])
        outside = _outside(line, values[p])
        if outside:
            values[p], beyond = admit(line, values[p], mean_weight, tally[at.ROUNDING])
            excess = max(excess, beyond)
        count(line, values[p], weight)
        if outside:
            rescale(state, get(state.lists, 2 * len(state.table) + p, p))
    return size, excess, 0.0


@inlined
def _list_entries(state: State, row: Row) -> tuple[int, float]:
    """List the lines and values of a sparse row: those that it stores, then the centred ones that it lacks.

    Return their number, and how many are outside their ranges.
    """
    size, capacity, stamp = row.size, len(state.table), state.tally[at.CLOCK] + 1
    for p in range(row.size):
        slot = get(state.slots, column(row, p), 0)
        prefetch_span(state.table, slot * state.table.shape[1], at.WEIGHTS + state.outputs.shape[1])
        put(state.lists, 2 * capacity + p, slot)
        put(state.scratch, p, value(row, p))
    outside = 0.0
    for p in range(row.size):
        write(entry_line(state, p), at.MARK, stamp)
        outside += _outside(entry_line(state, p), value(row, p))
    for q in range(int(state.tally[at.N_CENTRED])):
        slot = get(state.lists, capacity + q, 0)
        if read(line_at(state, slot), at.MARK) != stamp:
            put(state.lists, 2 * capacity + size, slot)
            put(state.scratch, size, 0.0)
            size, outside = size + 1, outside + _outside(line_at(state, slot), 0.0)
    return size, outside


@inlined
def _copy(p: int, shared: tuple[State, Row]) -> float:
    put(shared[0].scratch, p, value(shared[1], p))
    return _outside(line_at(shared[0], p), value(shared[1], p))


@inlined
def _outside(line: Line, x: float) -> float:
    return 1.0 if (x < read(line, at.LOW)) | (x > read(line, at.HIGH)) else 0.0


@inlined
def observe_targets(
    state: State, targets: Array, i: int, weight: float, mean_weight: float
) -> tuple[float, bool]:
    """Also return whether a target is so far outside its units that those must be reviewed first."""
    tally, excess, out_of_range = state.tally, 1.0, False
    for k in range(0 if tally[at.TARGETS] == at.LABELS else targets.shape[1]):
        line, y = output_line(state, k), targets[i, k]
        if tally[at.ROWS] == 1 and tally[at.TARGETS] == at.AMOUNTS:
            write(line, at.LOW, y)
            write(line, at.HIGH, y)
        if not read(line, at.LOW) <= y <= read(line, at.HIGH) or tally[at.ROWS] == 1:
            fresh = read(line, at.LOW) == read(line, at.HIGH)
            y, beyond = admit(line, y, mean_weight, LAST_DIGITS)
            excess = max(excess, beyond)
            out_of_range |= fresh or abs(y - read(line, at.CENTRE)) * read(line, at.INVERSE) > OUTLIER
        count(line, y, weight)
    return excess, out_of_range
