"""Carry a model and its statistics into a stream, and out of it."""

from typing import NamedTuple

import numpy as np

from sksg.backends.cpu.stream import layout as at
from sksg.core.problem import Array
from sksg.core.scaling import CENTRED_SHARE, Moments, Scaler


class StartingModel(NamedTuple):
    """A model to carry on from, in the units of the data."""

    coef: Array
    intercept: Array
    scaler: Scaler
    rows: int
    experience: Array
    """Per output, the sum of the squared slopes that it has learnt from, in standard units."""
    class_totals: Array | None = None


def enter_model(given: StartingModel, features: Array, lines: Array, outputs: Array, tally: Array) -> None:
    """Fill in the lines of these features, in the units of the data. The first review finds better units."""
    moments, target, centres = given.scaler.feature_moments, given.scaler.target_moments, given.scaler.centres
    coef, intercept = given.coef.T[features], given.intercept.copy()
    share = (
        moments.nonzero[features] if moments else np.full(len(features), min(1, 100 / (len(features) or 1)))
    )
    if moments:
        intercept += (
            _enter(lines, Moments(moments.weight, *(part[features] for part in moments[1:])), centres) @ coef
        )
        tally[at.ROWS], tally[at.TOTAL_WEIGHT] = given.rows, moments.weight
    if moments and target:
        intercept -= _enter(outputs.T, target, centres and not given.scaler.log_link)
    # An entry in standard units is about a third, and a weight's stiffness sums its gradients' squares.
    squares = share / 9
    tally[at.SQUARED_NORM] = squares.sum()
    tally[at.SQUARED_SLOPE] = given.experience.max() / max(given.rows, 1)
    inverse_rate = np.sqrt(np.outer(squares * (squares.sum() + 1), given.experience)) / tally[at.RATE]
    lines[:, at.WEIGHTS :] = np.hstack([coef, inverse_rate, coef, np.sign(coef)])
    lines[:, at.INVERSE], lines[:, at.RATIO], lines[:, at.LAST] = 1, 1, given.rows
    outputs[at.WEIGHTS + at.WEIGHT] = outputs[at.WEIGHTS + at.MEAN] = intercept
    outputs[at.WEIGHTS + at.INVERSE_RATE] = np.sqrt(given.experience) / tally[at.RATE]
    outputs[at.LAST] = given.rows
    tally[at.CLOCK], tally[at.GIVEN_MODEL] = given.rows, True
    if given.class_totals is not None:
        tally[at.CLASSES + 2 :: 3] = given.class_totals


def _enter(lines: Array, moments: Moments, centres: bool) -> Array:
    """Write statistics into lines, and return the centres. The range is a guess."""
    centre = np.where((moments.nonzero > CENTRED_SHARE) & centres, moments.mean, 0.0)
    offset, reach = moments.mean - centre, np.where(centre != 0, 5 * moments.deviation(), np.inf)
    lines[:, at.CENTRE], lines[:, at.NONZERO] = centre, moments.weight * moments.nonzero
    lines[:, at.FIRST] = moments.weight * offset
    lines[:, at.SECOND] = moments.weight * (moments.variance + offset**2)
    lines[:, at.LOW] = np.maximum(centre - reach, -moments.peak)
    lines[:, at.HIGH] = np.minimum(centre + reach, moments.peak)
    return centre


def moments_of(lines: Array, weight: float) -> Moments:
    offset, peak = lines[:, at.FIRST] / weight, np.abs(lines[:, at.LOW : at.HIGH + 1]).max(axis=1)
    variance = np.maximum(lines[:, at.SECOND] / weight - offset**2, 0)
    return Moments(weight, lines[:, at.NONZERO] / weight, lines[:, at.CENTRE] + offset, variance, peak)
