"""Kernels that check a chunk, and that read a stream's model without changing it."""

import math

from sksg.backends.cpu.rows.access import Row, Rows, column, load, value
from sksg.backends.cpu.rows.intrinsics import get, present, put, sum_contiguous
from sksg.backends.cpu.rows.scans import plainly_valid
from sksg.backends.cpu.stream import layout as at
from sksg.backends.cpu.stream.layout import Line, State, field_of, line_at, output_line, past, read
from sksg.backends.cpu.stream.learning import class_number
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Kernel
from sksg.core.problem import Array
from sksg.core.scaling import LARGEST
from sksg.formulas.ftrl import averaged


@Kernel
def accepts(tally: Array, rows: Rows, width: int, targets: Array, weights: Array) -> bool:
    """Return whether a chunk is valid as it stands and has some weight. If not, the full checks say why."""
    valid, total = plainly_valid(rows, len(targets), width, True), 0.0
    for p in range(rows.values.size):
        valid &= abs(get(rows.values, p, 0.0)) <= LARGEST
    for i in range(len(targets)):
        weight = weights[i] if len(weights) else 1.0
        valid &= 0 <= weight <= LARGEST
        if tally[at.TARGETS] == at.LABELS:
            label = class_number(tally, targets[i, 0])
            valid &= label >= 0
            weight *= tally[at.CLASSES + 3 * max(label, 0) + 1]
        for k in range(0 if tally[at.TARGETS] == at.LABELS else targets.shape[1]):
            valid &= (0 if tally[at.TARGETS] == at.COUNTS else -LARGEST) <= targets[i, k] <= LARGEST
        total += weight
    return valid and total > 0


@Kernel
def assign_lines(state: State, columns: Array) -> bool:
    """Give a line to each feature that has none. Return False if the table is full."""
    for p in range(len(columns)):
        j, used = get(columns, p, 0), int(state.tally[at.USED])
        if get(state.slots, j, 0) == 0:
            if used == len(state.table):
                return False
            put(state.slots, j, used)
            put(state.lists, used, j)
            state.tally[at.USED] = used + 1
    return True


@inlined
def _weight(state: State, line: Line, k: int, n_outputs: int) -> float:
    """Return a weight to predict with: its recent mean, unless L1 holds it at zero."""
    clock, w = state.tally[at.CLOCK] + 1, read(line, field_of(at.WEIGHT, k, n_outputs))
    past_share = max(0.0, 1 - (clock - read(line, at.LAST)) * (1 / past(state.tally, clock)))
    return averaged(read(line, field_of(at.MEAN, k, n_outputs)), w, past_share) if w != 0 else 0.0


@inlined
def _in_target_units(state: State, k: int, score: float) -> float:
    line = output_line(state, k)
    score += _weight(state, line, 0, 1)
    if state.tally[at.TARGETS] == at.COUNTS:
        return score - math.log(read(line, at.INVERSE))
    return score / read(line, at.INVERSE) + read(line, at.CENTRE)


@inlined
def _at_zero(state: State, k: int) -> float:
    """Return what the centred features add to the score of a row of zeros."""
    total, n_outputs = 0.0, state.outputs.shape[1]
    for q in range(int(state.tally[at.N_CENTRED if present(state.lists) else at.USED])):
        line = line_at(state, get(state.lists, len(state.table) + q, q))
        total -= _weight(state, line, k, n_outputs) * read(line, at.CENTRE) * read(line, at.INVERSE)
    return total


@Kernel
def coefficients(state: State, coef: Array, intercept: Array) -> None:
    """Write the model in the units of the data. `coef` has a line per feature, and starts as zeros."""
    n_outputs = len(intercept)
    for slot in range(1 if present(state.lists) else 0, int(state.tally[at.USED])):
        line = line_at(state, slot)
        for k in range(n_outputs):
            unit = 1.0 if state.tally[at.TARGETS] == at.COUNTS else read(output_line(state, k), at.INVERSE)
            coef[get(state.lists, slot, slot), k] = (
                _weight(state, line, k, n_outputs) * read(line, at.INVERSE) / unit
            )
    for k in range(n_outputs):
        intercept[k] = _in_target_units(state, k, _at_zero(state, k))


@Kernel
def scores(state: State, rows: Rows, width: int, out: Array) -> bool:
    """Score rows at the cost of their entries. Return False if they need the full checks."""
    if not plainly_valid(rows, len(out), width, False):
        return False
    finite = True
    for k in range(out.shape[1]):
        start = _at_zero(state, k) if present(state.slots) else 0.0
        for i in range(len(out)):
            row, total = load(rows, i, None), start
            if present(state.slots):
                for p in range(row.size):
                    total += _term(p, (state, row, k))
            else:
                total += sum_contiguous(row.size, _term, (state, row, k))
            out[i, k] = _in_target_units(state, k, total)
            finite &= abs(out[i, k]) < math.inf
    return finite


@inlined
def _term(p: int, shared: tuple[State, Row, int]) -> float:
    state, row, k = shared
    line = line_at(state, get(state.slots, column(row, p), p))
    entry = value(row, p) - (0.0 if present(state.slots) else read(line, at.CENTRE))
    return entry * read(line, at.INVERSE) * _weight(state, line, k, state.outputs.shape[1])
