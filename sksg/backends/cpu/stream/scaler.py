"""The streaming scaler. Ranges follow each row; the rest is reviewed as the rows grow by an eighth."""

import math

from sksg.backends.cpu.rows.intrinsics import get, present, put
from sksg.backends.cpu.stream import layout as at
from sksg.backends.cpu.stream.layout import (
    Line,
    State,
    add,
    field_of,
    line_at,
    output_line,
    past,
    read,
    write,
)
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Kernel
from sksg.core.problem import Array
from sksg.core.scaling import LARGEST, LAST_DIGITS
from sksg.formulas.ftrl import averaged
from sksg.formulas.scaling import feature_scale
from sksg.formulas.strength import closed_form

WARM_UP = 30  # Rows, until which the statistics are too rough to rely on.
_CENTRED_SHARE = 0.3  # Commoner features are centred, so a sparse row grows at most by its inverse.
_LEAST_NONZEROS = 16  # The non-zeros that it takes to call one of them wild.
_JITTER, _JUMP = 1.1, 2.5  # Factors by which a scale grows.
_LARGEST_EFFECT, _LARGEST_LOGIT = 4.0, 10.0  # Of one feature on a score, in standard units.
_SPREAD = 3  # A centred feature's scale in deviations, which makes it comparable to a range.


@inlined
def admit(line: Line, x: float, mean_weight: float, rounding: float) -> tuple[float, float]:
    """Widen the range towards `x`. Return `x` within it, and how many times farther out it was.

    An established range at most triples, so one wild value cannot take the scale with it.
    """
    low, high = read(line, at.LOW), read(line, at.HIGH)
    span, count = high - low, read(line, at.NONZERO) / mean_weight
    room = span * (2 + 1e6 / (count**4 + 1e-30)) if span > rounding * max(abs(low), abs(high)) else math.inf
    inside = min(max(x, low - room), high + room)
    write(line, at.LOW, min(low, inside))
    write(line, at.HIGH, max(high, inside))
    return inside, 1 + abs(x - inside) / (room + span + 1e-300)


@inlined
def count(line: Line, x: float, weight: float) -> None:
    offset = x - read(line, at.CENTRE)
    add(line, at.NONZERO, weight if x != 0 else 0.0)
    add(line, at.FIRST, weight * offset)
    add(line, at.SECOND, weight * offset * offset)


@inlined
def begin(line: Line, x: float) -> None:
    """Centre on the first value, before a large offset is squared."""
    write(line, at.CENTRE, x)
    write(line, at.LOW, x)
    write(line, at.HIGH, x)


@inlined
def _spread(line: Line, total: float, rounding: float) -> tuple[float, float, float]:
    """Return the mean, the deviation (0 if it is only rounding) and the largest magnitude."""
    shift, peak = read(line, at.FIRST) / total, max(abs(read(line, at.LOW)), abs(read(line, at.HIGH)))
    mean = read(line, at.CENTRE) + shift
    deviation = math.sqrt(max(read(line, at.SECOND) / total - shift**2, 0.0))
    return mean, (deviation if deviation > max(rounding * abs(mean), 1 / LARGEST) else 0.0), peak


@inlined
def _scale_weights(line: Line, k: int, n_outputs: int, factor: float) -> None:
    for kind in (at.WEIGHT, at.MEAN):
        write(line, field_of(kind, k, n_outputs), read(line, field_of(kind, k, n_outputs)) * factor)


@inlined
def rescale(state: State, slot: int) -> None:
    """Bring a feature's scale up to date, keeping its effect on the scores.

    The exception is a feature that turns out to vary far more than it seemed to. What was learnt on
    its narrow range would be magnified on the wide one.
    """
    line, tally, n_outputs = line_at(state, slot), state.tally, state.outputs.shape[1]
    total, old = tally[at.TOTAL_WEIGHT], read(line, at.INVERSE)
    _, deviation, peak = _spread(line, total, tally[at.ROUNDING])
    scale = _SPREAD * deviation if read(line, at.CENTRE) != 0 else peak
    if scale < 1 / LARGEST:
        return
    share = max(read(line, at.NONZERO) / total, 1 / LARGEST)
    stated = feature_scale(deviation / math.sqrt(share), share) if deviation else peak
    if len(state.factors):
        stated = 1 / state.factors[get(state.lists, slot, slot)]
    write(line, at.RATIO, (stated if tally[at.STANDARDIZE] or len(state.factors) else 1.0) / scale)
    write(line, at.INVERSE, 1 / scale)
    for k in range(n_outputs if old and abs(old * scale - 1) > 1e-14 else 0):
        if tally[at.GIVEN_MODEL] or old * scale < 1:
            _scale_weights(line, k, n_outputs, old * scale)
        else:
            _rescale_with_limits(line, tally, k, n_outputs, old * scale)


@inlined
def _rescale_with_limits(line: Line, tally: Array, k: int, n_outputs: int, growth: float) -> None:
    """A weight at most doubles, stays as it is in a jump, and gains no implausible effect."""
    w, seen = read(line, field_of(at.WEIGHT, k, n_outputs)), read(line, at.NONZERO) / tally[at.TOTAL_WEIGHT]
    factor = min(growth, 1 + min(1.0, seen * tally[at.ROWS] / WARM_UP))
    if growth > _JITTER:
        edge = max(read(line, at.HIGH) - read(line, at.CENTRE), read(line, at.CENTRE) - read(line, at.LOW))
        ceiling = _LARGEST_LOGIT if tally[at.TARGETS] == at.LABELS else _LARGEST_EFFECT
        room = ceiling / (abs(w) * edge * read(line, at.INVERSE) + 1e-300)
        factor = min(factor, max(1.0, room)) if growth < _JUMP else 1.0
    add(line, field_of(at.WEIGHT, k, n_outputs), w * (factor - 1))
    add(line, field_of(at.MEAN, k, n_outputs), w * (factor - 1))
    # In the new units, past gradients are smaller.
    inverse_rate = field_of(at.INVERSE_RATE, k, n_outputs)
    write(line, inverse_rate, read(line, inverse_rate) / (growth if growth > _JITTER else 1.0))


@inlined
def shift_intercepts(state: State, line: Line, shift: float) -> None:
    """Make up, in the intercepts, for moving a feature's centre."""
    n_outputs, clock = state.outputs.shape[1], state.tally[at.CLOCK]
    past_share = max(0.0, 1 - (clock - read(line, at.LAST)) / past(state.tally, max(clock, 1.0)))
    for k in range(n_outputs):
        w, moved = read(line, field_of(at.WEIGHT, k, n_outputs)), shift * read(line, at.INVERSE)
        mean = averaged(read(line, field_of(at.MEAN, k, n_outputs)), w, past_share)
        add(output_line(state, k), at.WEIGHTS + at.WEIGHT, w * moved)
        add(output_line(state, k), at.WEIGHTS + at.MEAN, mean * moved)


@inlined
def _recentre(line: Line, centre: float, total: float) -> float:
    shift = centre - read(line, at.CENTRE)
    add(line, at.SECOND, shift * (shift * total - 2 * read(line, at.FIRST)))
    add(line, at.FIRST, -shift * total)
    write(line, at.CENTRE, centre)
    return shift


@inlined
def _drop_early_outlier(line: Line, tally: Array) -> bool:
    """Start a line's statistics again, once, if one value makes nearly all their variance. Return whether so.

    Such a value came before there was a range to hold it to. It has rounded the others away, except
    for the range's other end, which then stands for them all.
    """
    total, rows, low, high = tally[at.TOTAL_WEIGHT], tally[at.ROWS], read(line, at.LOW), read(line, at.HIGH)
    mean, deviation, _ = _spread(line, total, LAST_DIGITS)
    enough_values = deviation > 0 and read(line, at.NONZERO) * rows > (_LEAST_NONZEROS - 0.5) * total
    if read(line, at.OUTLIER_CHECKED) or not enough_values:
        return False
    write(line, at.OUTLIER_CHECKED, 1.0)
    if tally[at.GIVEN_MODEL] or max(high - mean, mean - low) < deviation * math.sqrt(0.99 * (rows - 1)):
        return False
    begin(line, 0.0 if read(line, at.CENTRE) == 0 else low if mean - low < high - mean else high)
    write(line, at.FIRST, 0.0)
    write(line, at.SECOND, 0.0)
    return True


@inlined
def _unlearn(line: Line, k: int, n_outputs: int) -> None:
    for kind in range(4):
        write(line, field_of(kind, k, n_outputs), 0.0)


@inlined
def _review_feature(state: State, slot: int) -> float:
    """Return its variance in the units that the penalty is stated in."""
    line, tally, n_outputs = line_at(state, slot), state.tally, state.outputs.shape[1]
    total, centre = tally[at.TOTAL_WEIGHT], read(line, at.CENTRE)
    if _drop_early_outlier(line, tally):
        shift_intercepts(state, line, read(line, at.CENTRE) - centre)
        write(line, at.INVERSE, 0.0)
        for k in range(n_outputs):
            _unlearn(line, k, n_outputs)
    common = tally[at.BIAS] and read(line, at.NONZERO) > _CENTRED_SHARE * total
    if common or centre != 0:
        shift_intercepts(state, line, _recentre(line, _spread(line, total, 0.0)[0] if common else 0.0, total))
    rescale(state, slot)
    deviation = _spread(line, total, tally[at.ROUNDING])[1] * read(line, at.INVERSE)
    return (deviation / read(line, at.RATIO)) ** 2 if deviation else 0.0


@inlined
def _review_target(state: State, k: int) -> None:
    """Scores are in the target's standard units, so a change of those is undone in all the weights."""
    line, tally, n_outputs = output_line(state, k), state.tally, state.outputs.shape[1]
    if _drop_early_outlier(line, tally):
        _unlearn(line, 0, 1)
        write(line, at.INVERSE, 1.0)
        for slot in range(int(tally[at.USED])):
            _unlearn(line_at(state, slot), k, n_outputs)
    mean, deviation, peak = _spread(line, tally[at.TOTAL_WEIGHT], LAST_DIGITS)
    old, scale, shift, factor = read(line, at.INVERSE), deviation or peak, 0.0, 1.0
    if tally[at.TARGETS] == at.COUNTS:
        scale = mean if tally[at.BIAS] else 1.0
    if scale < 1 / LARGEST:
        return
    if tally[at.TARGETS] == at.COUNTS:
        shift = -math.log(old * scale) if tally[at.GIVEN_MODEL] or tally[at.ROWS] > WARM_UP else 0.0
    else:
        factor = 1 / (old * scale) if tally[at.GIVEN_MODEL] else min(1 / (old * scale), 2.0)
        shift = -_recentre(line, mean * tally[at.BIAS], tally[at.TOTAL_WEIGHT]) / scale
        shift = shift if tally[at.GIVEN_MODEL] or tally[at.ROWS] > WARM_UP else 0.0
    write(line, at.INVERSE, 1 / scale)
    for slot in range(int(tally[at.USED]) if factor != 1 else 0):
        _scale_weights(line_at(state, slot), k, n_outputs, factor)
    _scale_weights(line, 0, 1, factor)
    add(line, at.WEIGHTS + at.WEIGHT, shift)
    add(line, at.WEIGHTS + at.MEAN, shift)


@inlined
def _restate(state: State, k: int) -> None:
    """Express the penalty and the loss's parameter in the target's standard units."""
    line, tally = output_line(state, k), state.tally
    inverse, form = read(line, at.INVERSE), tally[at.FORM]
    raw = 1.0 if tally[at.STANDARDIZE] else inverse
    if tally[at.TARGETS] == at.COUNTS:
        l1, l2 = raw, raw
    else:
        l1, l2 = (1.0, 1 / raw) if form == at.LINEAR or form == at.SCALE_FREE else (raw, 1.0)
    write(line, at.OWN_L1, tally[at.ALPHA] * tally[at.L1] * l1)
    write(line, at.OWN_L2, tally[at.ALPHA] * tally[at.L2] * l2)
    given = read(line, at.GIVEN_PARAMETER)  # A negative width is in standard units.
    write(
        line,
        at.OWN_PARAMETER,
        given if form == at.SCALE_FREE else (-given * raw if given < 0 else given * inverse),
    )


@inlined
def _update_alpha(state: State) -> None:
    tally, alpha = state.tally, 1.0
    if tally[at.ALPHA_FACTOR]:
        n_scores = state.outputs.shape[1] if tally[at.TARGETS] == at.LABELS else 1
        sizes = tally[at.SPREAD], tally[at.N_VARYING], tally[at.REVIEWED_ROWS], n_scores
        alpha = tally[at.ALPHA_FACTOR] * closed_form(*sizes, tally[at.L1], tally[at.L2])
    tally[at.ALPHA] = alpha


@Kernel
def restate(state: State) -> None:
    _update_alpha(state)
    for k in range(state.outputs.shape[1]):
        _restate(state, k)


@inlined
def _discount(line: Line, kept: float) -> None:
    reach = 10 * math.sqrt(max(read(line, at.SECOND), 0.0) / (read(line, at.NONZERO) + 1e-300))
    if reach:
        write(line, at.LOW, max(read(line, at.LOW), read(line, at.CENTRE) - reach))
        write(line, at.HIGH, min(read(line, at.HIGH), read(line, at.CENTRE) + reach))
    for field in (at.NONZERO, at.FIRST, at.SECOND):
        write(line, field, kept * read(line, field))


@inlined
def _forget(state: State) -> None:
    """With a finite memory, keep the statistics to twice as many rows."""
    tally = state.tally
    if tally[at.ROWS] > 2 * tally[at.MEMORY] + WARM_UP:
        kept = (2 * tally[at.MEMORY] + WARM_UP) / tally[at.ROWS]
        for slot in range(int(tally[at.USED])):
            _discount(line_at(state, slot), kept)
        for k in range(state.outputs.shape[1]):
            _discount(output_line(state, k), kept)
        tally[at.ROWS] *= kept
        tally[at.TOTAL_WEIGHT] *= kept


@Kernel
def review(state: State) -> None:
    _forget(state)
    tally, n_centred = state.tally, 0
    total = tally[at.TOTAL_WEIGHT]
    tally[at.SPREAD], tally[at.N_VARYING], tally[at.REVIEWED_ROWS] = 0, 0, tally[at.ROWS]
    for slot in range(int(tally[at.USED]) if total else 0):
        variance = _review_feature(state, slot)
        tally[at.SPREAD] += variance
        tally[at.N_VARYING] += variance > 0
        if present(state.lists) and read(line_at(state, slot), at.CENTRE) != 0:
            put(state.lists, len(state.table) + n_centred, slot)
            n_centred += 1
    _update_alpha(state)
    for k in range(state.outputs.shape[1]):
        if total and tally[at.TARGETS] != at.LABELS:
            _review_target(state, k)
        _restate(state, k)
    tally[at.N_CENTRED], tally[at.NEXT_REVIEW] = n_centred, tally[at.ROWS] + max(1, tally[at.ROWS] // 8)
    tally[at.GIVEN_MODEL] *= tally[at.ROWS] < WARM_UP
