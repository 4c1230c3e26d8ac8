"""Step a stream's weights, given one row's slopes."""

import math
from typing import NamedTuple

from sksg.backends.cpu.rows.intrinsics import get, present, sum_short
from sksg.backends.cpu.stream import layout as at
from sksg.backends.cpu.stream.layout import (
    Line,
    State,
    each_entry,
    entry_line,
    field_of,
    output_line,
    past,
    read,
    write,
)
from sksg.compiling.inlining import inlined
from sksg.core.problem import Array
from sksg.formulas.ftrl import averaged, ftrl_l1_step, ftrl_step, next_inverse_rate

_INTERCEPT_RATE = 0.5
_COMMON_SHARE = 0.1  # Of the rows. A rarer feature's step bears on few other rows.
_FEATURES_PER_NORM = 9  # A value in standard units is about a third.


class RowStep(NamedTuple):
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
    length: float
    """The share of the step that is taken."""


@inlined
def update(state: State, size: int, slopes: Array, share: float, loss: float) -> None:
    tally, n_outputs = state.tally, len(slopes)
    clock, remembered = tally[at.CLOCK], past(tally, tally[at.CLOCK])
    gain = math.sqrt(tally[at.SQUARED_NORM] + 1) / tally[at.RATE]
    typical = math.sqrt(tally[at.SQUARED_SLOPE])
    typical *= 10 if tally[at.GIVEN_MODEL] else 1  # A given model counts for a hundred rows.
    step = RowStep(
        clock, remembered, 1 / remembered, remembered < clock, gain, gain * typical, tally[at.L1] > 0, 1.0
    )
    for k in range(n_outputs):
        slopes[k] *= share
    # The first steps are so long that, on many correlated features, they would overshoot by far. So they
    # are truncated where a squared error would reach zero, until the rates have fallen enough by themselves.
    if clock < tally[at.RATE] ** 2 * _FEATURES_PER_NORM * tally[at.SQUARED_NORM]:
        decrease = 1e-300
        for k in range(n_outputs):
            decrease += each_entry(state, size, _predicted_decrease, (state, k, slopes[k], step))
        step = RowStep(*step[:-1], min(1.0, 2 * share * loss / decrease))
    if present(state.slots) and n_outputs > 1:
        for p in range(size):
            sum_short(
                n_outputs,
                _step_output,
                (state, entry_line(state, p), get(state.scratch, p, 0.0), slopes, step),
            )
    elif step.has_l1:
        for k in range(n_outputs):
            each_entry(state, size, _step_entry, (state, k, slopes[k], step, True))
    else:
        for k in range(n_outputs):
            each_entry(state, size, _step_entry, (state, k, slopes[k], step, False))
    each_entry(state, size, _stamp, (state, clock))

    gain = 1 / (_INTERCEPT_RATE * tally[at.RATE])
    free = RowStep(clock, remembered, step.inverse_past, step.forgets, gain, gain * typical, False, 1.0)
    for k in range(n_outputs):
        line = output_line(state, k)
        _step(line, 0, 1, tally[at.BIAS], slopes[k], 0.0, 0.0, free, False)
        write(line, at.LAST, clock)


@inlined
def _predicted_decrease(p: int, shared: tuple[State, int, float, RowStep]) -> float:
    """Return one weight's gradient times its step, or less for a rare feature."""
    state, k, slope, step = shared
    line, g = entry_line(state, p), get(state.scratch, p, 0.0) * slope
    inverse_rate = max(read(line, field_of(at.INVERSE_RATE, k, state.outputs.shape[1])), step.least)
    common = min(1.0, read(line, at.NONZERO) / (_COMMON_SHARE * state.tally[at.TOTAL_WEIGHT]))
    return common * g * g / (next_inverse_rate(inverse_rate, g * step.gain, 1.0) + 1e-300)


@inlined
def _step_entry(p: int, shared: tuple[State, int, float, RowStep, bool]) -> float:
    state, k, slope, step, has_l1 = shared
    own, entry = output_line(state, k), get(state.scratch, p, 0.0)
    l1, l2 = read(own, at.OWN_L1), read(own, at.OWN_L2)
    _step(entry_line(state, p), k, state.outputs.shape[1], entry, slope, l1, l2, step, has_l1)
    return 0.0


@inlined
def _step_output(k: int, shared: tuple[State, Line, float, Array, RowStep]) -> float:
    state, line, entry, slopes, step = shared
    own = output_line(state, k)
    l1, l2 = read(own, at.OWN_L1), read(own, at.OWN_L2)
    _step(line, k, len(slopes), entry, get(slopes, k, 0.0), l1, l2, step, step.has_l1)
    return 0.0


@inlined
def _step(
    line: Line, k: int, n: int, entry: float, slope: float, l1: float, l2: float, step: RowStep, has_l1: bool
) -> None:
    """Step one weight. One whose feature is zero stays as it is, so dense and sparse rows agree."""
    past_share, g = max(0.0, 1 - (step.clock - read(line, at.LAST)) * step.inverse_past), entry * slope
    w = read(line, field_of(at.WEIGHT, k, n))
    mean = read(line, field_of(at.MEAN, k, n))
    inverse_rate = read(line, field_of(at.INVERSE_RATE, k, n))
    new_inverse_rate = next_inverse_rate(
        max(inverse_rate, step.least), g * step.gain, past_share if step.forgets else 1.0
    )
    ratio = read(line, at.RATIO)
    g *= step.length
    l2, touched = l2 * step.past * ratio * ratio, entry != 0
    if has_l1:
        subgradient = read(line, field_of(at.SUBGRADIENT, k, n))
        new, new_subgradient = ftrl_l1_step(
            w, g, new_inverse_rate, past_share, l2, l1 * step.past * ratio, subgradient
        )
        write(line, field_of(at.SUBGRADIENT, k, n), new_subgradient if touched else subgradient)
    else:
        new = ftrl_step(w, g, new_inverse_rate, past_share, l2)
    write(line, field_of(at.WEIGHT, k, n), new if touched else w)
    write(line, field_of(at.MEAN, k, n), averaged(mean, w, past_share) if touched else mean)
    write(line, field_of(at.INVERSE_RATE, k, n), new_inverse_rate if touched else inverse_rate)


@inlined
def _stamp(p: int, shared: tuple[State, float]) -> float:
    line = entry_line(shared[0], p)
    write(line, at.LAST, shared[1] if get(shared[0].scratch, p, 0.0) != 0 else read(line, at.LAST))
    return 0.0
