"""The kernel that learns from rows."""

import math

from sksg.backends.cpu.rows.access import Rows, load, prefetch_row
from sksg.backends.cpu.rows.intrinsics import call, get, prefetch, present, put, sum_short
from sksg.backends.cpu.stream import layout as at
from sksg.backends.cpu.stream.layout import Line, State, each_entry, entry_line, output_line, read
from sksg.backends.cpu.stream.observing import OUTLIER, observe, observe_targets
from sksg.backends.cpu.stream.scaler import WARM_UP, count
from sksg.backends.cpu.stream.updating import update
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Kernel
from sksg.core.problem import Array
from sksg.formulas.softmax import softmax


@inlined
def class_number(tally: Array, label: float) -> int:
    """Return the label's place among the classes, or -1."""
    low, high = 0, int(tally[at.N_CLASSES]) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if tally[at.CLASSES + 3 * middle] < label else (low, middle)
    return low if tally[at.CLASSES + 3 * low] == label else -1


@Kernel
def learn(
    state: State, formula: int, rows: Rows, targets: Array, weights: Array, order: Array, start: int, end: int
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
        size, excess, uncounted = observe(state, load(rows, i, None), weight, mean_weight)
        target_excess, out_of_range = observe_targets(state, targets, i, weight, mean_weight)
        excess = max(excess, target_excess)

        norm = _score(state, size, uncounted, scores)
        loss, squared_slope = _slopes(state, formula, targets, i, label, scores)
        tally[at.CLOCK] += 1
        share = weight / (mean_weight * excess * excess) if excess < OUTLIER and not out_of_range else 0.0
        if share:
            recent = per_row if tally[at.ROWS] < tally[at.MEMORY] else 1 / tally[at.MEMORY]
            tally[at.SQUARED_NORM] += (norm - tally[at.SQUARED_NORM]) * recent
            if not tally[at.GIVEN_MODEL] or tally[at.ROWS] > 3:
                ramp = min(1.0, tally[at.ROWS] / WARM_UP) ** 3 if tally[at.GIVEN_MODEL] else 1.0
                update(state, size, scores, share * ramp, loss)
            # These come last, so that the step need not wait for them.
            tally[at.SQUARED_SLOPE] += (squared_slope / n_outputs - tally[at.SQUARED_SLOPE]) * recent
            tally[at.LOSS] += share * loss
        if out_of_range or tally[at.ROWS] >= tally[at.NEXT_REVIEW]:
            tally[at.NEXT_REVIEW] = 0
            return s + 1
    return end


@inlined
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


@inlined
def _score(state: State, size: int, weight: float, scores: Array) -> float:
    """Count the row's values and put them in standard units. Set its scores; return its squared norm."""
    (norm, first), n_outputs = each_entry(state, size, _standardise, (state, weight)), len(scores)
    for k in range(n_outputs):
        scores[k] = read(output_line(state, k), at.WEIGHTS + at.WEIGHT)
    if present(state.slots) and n_outputs > 1:
        for p in range(size):
            sum_short(n_outputs, _add_product, (entry_line(state, p), get(state.scratch, p, 0.0), scores))
    else:
        scores[0] += first
        for k in range(1, n_outputs):
            scores[k] += each_entry(state, size, _product, (state, at.WEIGHTS + k))
    return norm


@inlined
def _standardise(p: int, shared: tuple[State, float]) -> tuple[float, float]:
    state, weight = shared
    line, x = entry_line(state, p), get(state.scratch, p, 0.0)
    count(line, x, weight)
    entry = (x - read(line, at.CENTRE)) * read(line, at.INVERSE)
    put(state.scratch, p, entry)
    return entry * entry, entry * read(line, at.WEIGHTS)


@inlined
def _product(p: int, shared: tuple[State, int]) -> float:
    return get(shared[0].scratch, p, 0.0) * read(entry_line(shared[0], p), shared[1])


@inlined
def _add_product(k: int, shared: tuple[Line, float, Array]) -> float:
    line, entry, scores = shared
    put(scores, k, get(scores, k, 0.0) + entry * read(line, at.WEIGHTS + k))
    return 0.0


@inlined
def _slopes(
    state: State, formula: int, targets: Array, i: int, label: int, scores: Array
) -> tuple[float, float]:
    """Overwrite the scores with their slopes. Return the loss and the slopes' squared norm."""
    tally, n_outputs, loss, squared = state.tally, len(scores), 0.0, 0.0
    if tally[at.FORM] == at.SOFTMAX:
        loss = softmax(scores, label)
    for k in range(n_outputs):
        if tally[at.FORM] != at.SOFTMAX:
            line, z = output_line(state, k), scores[k]
            y = 1.0 if label == (k if n_outputs > 1 else 1) else -1.0
            if tally[at.TARGETS] != at.LABELS:
                y = (
                    min(max(targets[i, k], read(line, at.LOW)), read(line, at.HIGH)) - read(line, at.CENTRE)
                ) * read(line, at.INVERSE)
            if tally[at.TARGETS] == at.COUNTS:  # A prediction above every target so far is wrong enough.
                z = min(z, math.log(2 * read(line, at.HIGH) * read(line, at.INVERSE) + 1))
            part, scores[k] = call(formula, (z, y, read(line, at.OWN_PARAMETER)), (0.0, 0.0))
            loss += part
        squared += scores[k] * scores[k]
    return loss, squared
