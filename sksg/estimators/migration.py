"""Bring a model that was saved in format 1 to the present form. Its predictions stay as they were."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sksg.backends import Architecture
from sksg.core.problem import Array
from sksg.core.scaling import LAST_DIGITS, ROUNDING, Scaler, Units
from sksg.estimators.forms import LinearForm, NetworkForm
from sksg.estimators.progress import Progress

_FULL_SHARE = 0.9 + 1e-12
# The state of these solvers averages such powers of the gradient, which grows with its feature.
_GRADIENT_POWERS = {"AdaGrad": {"a": 2}, "Adam": {"a": 1, "b": 2}}
_END_OF_SETTINGS = 20  # In a stream's tally.
_NEW_IN_TALLY = ROUNDING, 1.0, 0.0, 0.0, 0.0, 0.0  # They say that its penalty is the given one.


def with_new_fields(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has only numeric strengths."""
    attributes, progress, live = state["attributes"] | {"cv": None}, state["progress"], state["live"]
    if progress:
        alpha = attributes["alpha"] if attributes["penalty"] else 0.0
        scaler = progress["scaler"] | {"rounding": ROUNDING, "sharing_limit": 0.0}
        progress = progress | {"alpha": alpha, "alpha_key": [], "alpha_source": "given", "scaler": scaler}
    if live and np.size(tally := live["stream"]["tally"]) >= _END_OF_SETTINGS:
        live = live | {"stream": _with_new_tally(live["stream"], tally)}
    if progress and "stream" in (own := progress["solver_state"]):  # That of a `fit` by `scale_free`.
        progress["solver_state"] = own | {"stream": _with_new_tally(own["stream"], own["stream"]["tally"])}
    return state | {"attributes": attributes, "progress": progress, "live": live}


def _with_new_tally(stream: dict[str, Any], tally: Array) -> dict[str, Any]:
    return stream | {"tally": np.insert(tally, _END_OF_SETTINGS, _NEW_IN_TALLY)}


def in_new_units(progress: Progress, layers: list[Array] | None) -> Progress:
    """Express the model in the present scaler's units. `layers` are a network's `coefs_`."""
    new = progress.scaler
    if not new.feature_moments:
        return progress
    old = _OldScaler(new.feature_moments, new.target_moments, new.centres, new.log_link)
    form = (
        NetworkForm(Architecture((len(layers[0]), *(np.shape(layer)[1] for layer in layers)), 0))
        if layers
        else LinearForm(np.size(progress.experience), len(new.feature_moments.mean))
    )

    def converted(x: Array) -> Array:
        return x if new.same_units(old) else form.from_user(new, form.to_user(old, x)).astype(x.dtype)

    average = None if progress.average is None else converted(progress.average)
    state, outputs = dict(progress.solver_state), len(layers[0][0]) if layers else form.n_outputs
    assert new.features and old.features
    growth = np.repeat(new.features.factor / old.features.factor, outputs)
    for name, power in _GRADIENT_POWERS.get(progress.solver_key[0] if state else "", {}).items():
        state[name] = state[name].copy()
        state[name][: len(growth)] *= growth**power
    return replace(progress, x=converted(progress.x), average=average, solver_state=state)


class _OldScaler(Scaler):
    """A column with over 90% non-zeros was standardised, and any other divided by its largest magnitude."""

    @cached_property
    def features(self) -> Units | None:
        if not (moments := self.feature_moments):
            return None
        full, deviation = moments.nonzero > _FULL_SHARE, moments.deviation(LAST_DIGITS)
        scale = np.where(full & (deviation > 0), deviation, np.where(moments.peak > 0, moments.peak, 1.0))
        return Units(np.where(full & self.centres, moments.mean, 0.0), 1 / scale)
