"""The kernel that learns from rows."""

import math
from typing import Any, NamedTuple

from numba.extending import register_jitable

from sksg.backends.cpu.intrinsics import (
    get,
    prefetch,
    prefetch_span,
    present,
    put,
    sum_contiguous,
    sum_indexed,
    sum_short,
)
from sksg.backends.cpu.online import layout as at
from sksg.backends.cpu.online.layout import Line, State, field_of, line_at, output_line, past, read, write
from sksg.backends.cpu.online.scaler import WARM_UP, admit, begin, count, rescale, shift_intercepts
from sksg.backends.cpu.rows import Row, Rows, column, load, prefetch_row, value
from sksg.formulas.leader import averaged, leader_step, sparse_leader_step, stiffened
from sksg.formulas.losses import SOFTMAX, pointwise, softmax
from sksg.jit import Kernel
from sksg.problem import Array

_INTERCEPT_RATE = 0.5
_WILD = 30  # A row this many times beyond the admitted range teaches only the scaler.


class Step(NamedTuple):
    """What all the weights' steps for one row share."""

    clock: float
    past: float
    inverse_past: float
    forgets: bool
    gain: float
    """The inverse of the rate."""
    least: float
    """The stiffness of a new weight: as after one ordinary gradient."""
    has_l1: bool


@register_jitable
def class_number(tally: Array, label: float) -> int:
    """Return the label's place among the classes, or -1."""
    low, high = 0, int(tally[at.N_CLASSES]) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if tally[at.CLASSES + 3 * middle] < label else (low, middle)
    return low if tally[at.CLASSES + 3 * low] == label else -1


@Kernel
def learn(
    state: State, rows: Rows, targets: Array, weights: Array, order: Array, start: int, end: int
) -> int:
    """Learn from places `start` to `end` of `order`, or until a review is due. Return the next place."""
    tally, n_outputs, last = state.tally, state.outputs.shape[1], len(order) - 1
    capacity = len(state.scratch) - n_outputs
    scores = state.scratch[capacity:]
    for s in range(start, end):
        i = get(order, s, 0)
        prefetch_row(rows, get(order, min(s + 4, last), 0), get(order, min(s + 8, last), 0))
        prefetch(targets, get(order, min(s + 4, last), 0) * targets.shape[1])
        weight, label = _weight_and_label(tally, targets, weights, i)
        if weight == 0:
            continue
        tally[at.ROWS] += 1
        tally[at.TOTAL_WEIGHT] += weight
        per_row = 1 / tally[at.ROWS]
        mean_weight = tally[at.TOTAL_WEIGHT] * per_row
        size, excess, uncounted = _observe(state, load(rows, i, None), weight, mean_weight)
        target_excess, surprised = _observe_targets(state, targets, i, weight, mean_weight)
        excess = max(excess, target_excess)

        norm = _score(state, size, uncounted, scores)
        loss, squared_slope = _slopes(state, targets, i, label, scores)
        tally[at.CLOCK] += 1
        share = weight / (mean_weight * excess * excess) if excess < _WILD and not surprised else 0.0
        if share:
            recent = per_row if tally[at.ROWS] < tally[at.MEMORY] else 1 / tally[at.MEMORY]
            tally[at.SQUARED_NORM] += (norm - tally[at.SQUARED_NORM]) * recent
            if not tally[at.SEEDED] or tally[at.ROWS] > 3:
                ramp = min(1.0, tally[at.ROWS] / WARM_UP) ** 3 if tally[at.SEEDED] else 1.0
                _update(state, size, scores, share * ramp)
            # These come last, so that the step need not wait for them.
            tally[at.SQUARED_SLOPE] += (squared_slope / n_outputs - tally[at.SQUARED_SLOPE]) * recent
            tally[at.LOSS] += share * loss
        if surprised or tally[at.ROWS] >= tally[at.NEXT_REVIEW]:
            tally[at.NEXT_REVIEW] = 0
            return s + 1
    return end


@register_jitable
def _weight_and_label(tally: Array, targets: Array, weights: Array, i: int) -> tuple[float, int]:
    weight = get(weights, i, 0.0) if len(weights) else 1.0
    if tally[at.TARGETS] != at.LABELS:
        return weight, 0
    label, n_classes = class_number(tally, get(targets, i, 0.0)), int(tally[at.N_CLASSES])
    own = at.CLASSES + 3 * label
    if tally[at.BALANCED] and weight:
        tally[own + 2] += weight
        total = 0.0
        for k in range(n_classes):
            total += tally[at.CLASSES + 3 * k + 2]
        tally[own + 1] = total / (n_classes * tally[own + 2])
    return weight * tally[own + 1], label


@register_jitable
def _entry_line(state: State, p: int) -> Line:
    return line_at(state, get(state.lists, 2 * len(state.table) + p, p))


@register_jitable
def _observe(state: State, row: Row, weight: float, mean_weight: float) -> tuple[int, float, float]:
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
        line = _entry_line(state, p)
        if tally[at.ROWS] == 1 and tally[at.BIAS]:
            shift_intercepts(state, line, values[p])
            begin(line, values[p])
        outside = _outside(line, values[p])
        if outside:
            values[p], beyond = admit(line, values[p], mean_weight)
            excess = max(excess, beyond)
        count(line, values[p], weight)
        if outside:
            rescale(state, get(state.lists, 2 * len(state.table) + p, p))
    return size, excess, 0.0


@register_jitable
def _each(state: State, size: int, term: Any, shared: Any) -> Any:
    """Sum `term(p, shared)` over the row's entries. A dense table's idle lines spare it a scalar tail."""
    if present(state.slots):
        return sum_indexed(size, term, shared)
    return sum_contiguous(state.table.shape[1], term, shared)


@register_jitable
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
        write(_entry_line(state, p), at.MARK, stamp)
        outside += _outside(_entry_line(state, p), value(row, p))
    for q in range(int(state.tally[at.N_CENTRED])):
        slot = get(state.lists, capacity + q, 0)
        if read(line_at(state, slot), at.MARK) != stamp:
            put(state.lists, 2 * capacity + size, slot)
            put(state.scratch, size, 0.0)
            size, outside = size + 1, outside + _outside(line_at(state, slot), 0.0)
    return size, outside


@register_jitable
def _copy(p: int, shared: tuple[State, Row]) -> float:
    put(shared[0].scratch, p, value(shared[1], p))
    return _outside(line_at(shared[0], p), value(shared[1], p))


@register_jitable
def _outside(line: Line, x: float) -> float:
    return 1.0 if (x < read(line, at.LOW)) | (x > read(line, at.HIGH)) else 0.0


@register_jitable
def _observe_targets(
    state: State, targets: Array, i: int, weight: float, mean_weight: float
) -> tuple[float, bool]:
    """Also return whether a target is so far outside its units that those must be reviewed first."""
    tally, excess, surprised = state.tally, 1.0, False
    for k in range(0 if tally[at.TARGETS] == at.LABELS else targets.shape[1]):
        line, y = output_line(state, k), targets[i, k]
        if tally[at.ROWS] == 1 and tally[at.TARGETS] == at.AMOUNTS:
            write(line, at.LOW, y)
            write(line, at.HIGH, y)
        if not read(line, at.LOW) <= y <= read(line, at.HIGH) or tally[at.ROWS] == 1:
            fresh = read(line, at.LOW) == read(line, at.HIGH)
            y, beyond = admit(line, y, mean_weight)
            excess = max(excess, beyond)
            surprised |= fresh or abs(y - read(line, at.CENTRE)) * read(line, at.INVERSE) > _WILD
        count(line, y, weight)
    return excess, surprised


@register_jitable
def _score(state: State, size: int, weight: float, scores: Array) -> float:
    """Count the row's values and put them in standard units. Set its scores; return its squared norm."""
    (norm, first), n_outputs = _each(state, size, _standardise, (state, weight)), len(scores)
    for k in range(n_outputs):
        scores[k] = read(output_line(state, k), at.WEIGHTS + at.WEIGHT)
    if present(state.slots) and n_outputs > 1:
        for p in range(size):
            sum_short(n_outputs, _add_product, (_entry_line(state, p), get(state.scratch, p, 0.0), scores))
    else:
        scores[0] += first
        for k in range(1, n_outputs):
            scores[k] += _each(state, size, _product, (state, at.WEIGHTS + k))
    return norm


@register_jitable
def _standardise(p: int, shared: tuple[State, float]) -> tuple[float, float]:
    state, weight = shared
    line, x = _entry_line(state, p), get(state.scratch, p, 0.0)
    count(line, x, weight)
    entry = (x - read(line, at.CENTRE)) * read(line, at.INVERSE)
    put(state.scratch, p, entry)
    return entry * entry, entry * read(line, at.WEIGHTS)


@register_jitable
def _product(p: int, shared: tuple[State, int]) -> float:
    return get(shared[0].scratch, p, 0.0) * read(_entry_line(shared[0], p), shared[1])


@register_jitable
def _add_product(k: int, shared: tuple[Line, float, Array]) -> float:
    line, entry, scores = shared
    put(scores, k, get(scores, k, 0.0) + entry * read(line, at.WEIGHTS + k))
    return 0.0


@register_jitable
def _slopes(state: State, targets: Array, i: int, label: int, scores: Array) -> tuple[float, float]:
    """Overwrite the scores with their slopes. Return the loss and the slopes' squared norm."""
    tally, n_outputs, loss, squared = state.tally, len(scores), 0.0, 0.0
    code = int(tally[at.CODE])
    if code == SOFTMAX:
        loss = softmax(scores, label)
    for k in range(n_outputs):
        if code != SOFTMAX:
            line, z = output_line(state, k), scores[k]
            y = 1.0 if label == (k if n_outputs > 1 else 1) else -1.0
            if tally[at.TARGETS] != at.LABELS:
                y = (
                    min(max(targets[i, k], read(line, at.LOW)), read(line, at.HIGH)) - read(line, at.CENTRE)
                ) * read(line, at.INVERSE)
            if tally[at.TARGETS] == at.COUNTS:  # A prediction above every target so far is wrong enough.
                z = min(z, math.log(2 * read(line, at.HIGH) * read(line, at.INVERSE) + 1))
            part, scores[k] = pointwise(code, z, y, read(line, at.OWN_PARAMETER))
            loss += part
        squared += scores[k] * scores[k]
    return loss, squared


@register_jitable
def _update(state: State, size: int, slopes: Array, share: float) -> None:
    tally, n_outputs = state.tally, len(slopes)
    clock, remembered = tally[at.CLOCK], past(tally, tally[at.CLOCK])
    gain, typical = (
        math.sqrt(tally[at.SQUARED_NORM] + 1) / tally[at.RATE],
        math.sqrt(tally[at.SQUARED_SLOPE]),
    )
    typical *= 10 if tally[at.SEEDED] else 1  # A given model counts for a hundred rows.
    step = Step(clock, remembered, 1 / remembered, remembered < clock, gain, gain * typical, tally[at.L1] > 0)
    for k in range(n_outputs):
        slopes[k] *= share
    if present(state.slots) and n_outputs > 1:
        for p in range(size):
            sum_short(
                n_outputs,
                _step_output,
                (state, _entry_line(state, p), get(state.scratch, p, 0.0), slopes, step),
            )
    elif step.has_l1:
        for k in range(n_outputs):
            _each(state, size, _step_entry, (state, k, slopes[k], step, True))
    else:
        for k in range(n_outputs):
            _each(state, size, _step_entry, (state, k, slopes[k], step, False))
    _each(state, size, _stamp, (state, clock))

    gain = 1 / (_INTERCEPT_RATE * tally[at.RATE])
    free = Step(clock, remembered, step.inverse_past, step.forgets, gain, gain * typical, False)
    for k in range(n_outputs):
        line = output_line(state, k)
        _step(line, 0, 1, tally[at.BIAS], slopes[k], 0.0, 0.0, free, False)
        write(line, at.LAST, clock)


@register_jitable
def _step_entry(p: int, shared: tuple[State, int, float, Step, bool]) -> float:
    state, k, slope, step, has_l1 = shared
    own, entry = output_line(state, k), get(state.scratch, p, 0.0)
    l1, l2 = read(own, at.OWN_L1), read(own, at.OWN_L2)
    _step(_entry_line(state, p), k, state.outputs.shape[1], entry, slope, l1, l2, step, has_l1)
    return 0.0


@register_jitable
def _step_output(k: int, shared: tuple[State, Line, float, Array, Step]) -> float:
    state, line, entry, slopes, step = shared
    own = output_line(state, k)
    l1, l2 = read(own, at.OWN_L1), read(own, at.OWN_L2)
    _step(line, k, len(slopes), entry, get(slopes, k, 0.0), l1, l2, step, step.has_l1)
    return 0.0


@register_jitable
def _step(
    line: Line, k: int, n: int, entry: float, slope: float, l1: float, l2: float, step: Step, has_l1: bool
) -> None:
    """Step one weight. One whose feature is zero stays as it is, so dense and sparse rows agree."""
    fade, g = max(0.0, 1 - (step.clock - read(line, at.LAST)) * step.inverse_past), entry * slope
    w, mean, stiffness = (
        read(line, field_of(at.WEIGHT, k, n)),
        read(line, field_of(at.MEAN, k, n)),
        read(line, field_of(at.STIFFNESS, k, n)),
    )
    stiffer, ratio = (
        stiffened(max(stiffness, step.least), g * step.gain, fade if step.forgets else 1.0),
        read(line, at.RATIO),
    )
    l2, touched = l2 * step.past * ratio * ratio, entry != 0
    if has_l1:
        pull = read(line, field_of(at.PULL, k, n))
        new, new_pull = sparse_leader_step(w, g, stiffer, fade, l2, l1 * step.past * ratio, pull)
        write(line, field_of(at.PULL, k, n), new_pull if touched else pull)
    else:
        new = leader_step(w, g, stiffer, fade, l2)
    write(line, field_of(at.WEIGHT, k, n), new if touched else w)
    write(line, field_of(at.MEAN, k, n), averaged(mean, w, fade) if touched else mean)
    write(line, field_of(at.STIFFNESS, k, n), stiffer if touched else stiffness)


@register_jitable
def _stamp(p: int, shared: tuple[State, float]) -> float:
    line = _entry_line(shared[0], p)
    write(line, at.LAST, shared[1] if get(shared[0].scratch, p, 0.0) != 0 else read(line, at.LAST))
    return 0.0
