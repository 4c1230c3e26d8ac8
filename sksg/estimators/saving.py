"""The saved form of an estimator: versioned plain data that names no class inside the package."""

from typing import Any

import numpy as np
from scipy import sparse

from sksg import schedules
from sksg.backends import OnlineLearner
from sksg.core.sampler import Sampler
from sksg.core.scaling import Moments, Scaler
from sksg.estimators import migration
from sksg.estimators.progress import Progress
from sksg.estimators.stream import Stream
from sksg.solvers import registry

FORMAT_VERSION = 2

# What is saved of `Progress` and `Moments`. To rename a field, map its old name in `from_state`.
_PROGRESS = (
    "x",
    "average",
    "n_averaged",
    "alpha",
    "alpha_key",
    "alpha_source",
    "seed",
    "draws",
    "steps",
    "rows_seen",
    "solver_key",
    "solver_state",
    "schedule_key",
    "schedule_memory",
    "n_rows",
    "young",
    "weight",
    "baseline",
    "experience",
    "class_totals",
)
_SCALER = "centres", "log_link", "rounding", "sharing_limit"
_MOMENTS = "weight", "nonzero", "mean", "variance", "peak"

_DAMAGED = "This saved model is damaged: the sizes of its arrays disagree."
_FAMILIES: dict[str, dict[str, Any]] = {"solver": registry.BY_NAME, "schedule": schedules.BY_NAME}


def to_state(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the saved form of an estimator's `__dict__`."""
    attributes = dict(attributes)
    progress = attributes.pop("_progress", None)
    stream = attributes.pop("_stream", None)
    trained_loss = attributes.pop("_trained_loss", None)
    described = {name: form for name, value in attributes.items() if (form := _describe(value))}
    return {
        "format_version": FORMAT_VERSION,
        "attributes": {name: value for name, value in attributes.items() if name not in described},
        "described": described,
        "progress": progress and _progress_state(progress),
        "trained_loss": trained_loss,
        "live": stream and _stream_state(stream),
    }


def from_state(state: dict[str, Any]) -> dict[str, Any]:
    """Undo `to_state`."""
    if state["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {state['format_version']}, and this version of sksg "
            f"reads formats up to {FORMAT_VERSION}. Upgrade sksg."
        )
    format_1 = state["format_version"] == 1
    state = migration.with_new_fields(state) if format_1 else state
    attributes = state["attributes"] | {name: _rebuild(form) for name, form in state["described"].items()}
    if state["progress"]:
        attributes["_progress"] = _rebuild_progress(state["progress"])
    if state["live"]:
        attributes["_stream"] = _rebuild_stream(state["live"])
    if state["trained_loss"]:
        attributes["_trained_loss"] = state["trained_loss"]
    if not _sizes_agree(attributes):
        raise ValueError(_DAMAGED)
    if format_1 and state["progress"]:
        attributes["_progress"] = migration.in_new_units(attributes["_progress"], attributes.get("coefs_"))
    return attributes


def _sizes_agree(attributes: dict[str, Any]) -> bool:
    """Kernels trust the training state. A model that the user has assigned is checked when it is used."""
    if stream := attributes.get("_stream"):
        known = attributes["n_features_in_"], len(attributes.get("classes_", ()))
        return "coef_" in attributes or (stream.learner.width, stream.learner.n_classes) == known
    if not (progress := attributes.get("_progress")):
        return True
    scaler, outputs, size = progress.scaler, np.size(progress.experience), np.size(progress.x)
    network = "coefs_" in attributes and scaler.feature_moments
    width = len(scaler.feature_moments.mean) if network else size / max(outputs, 1) - 1
    statistics = (scaler.feature_moments, width), (scaler.target_moments, outputs)
    return progress.model.shape == (size,) and all(
        np.shape(part) == (length,) for moments, length in statistics if moments for part in moments[1:]
    )


def _describe(value: Any) -> dict[str, Any] | None:
    """Spell out a sparse matrix or a built-in solver or schedule. A user's own class pickles itself."""
    if sparse.issparse(value):
        csr = value.tocsr()
        arrays, is_array = (csr.data, csr.indices, csr.indptr), isinstance(csr, sparse.sparray)
        return {"kind": "csr", "arrays": arrays, "shape": csr.shape, "is_array": is_array}
    if registry.is_built_in(type(value)):
        for kind, by_name in _FAMILIES.items():
            for name, cls in by_name.items():
                if type(value) is cls:
                    return {"kind": kind, "name": name, "parameters": dict(vars(value))}
    return None


def _rebuild(form: dict[str, Any]) -> Any:
    if form["kind"] == "csr":
        matrix = (sparse.csr_array if form.get("is_array") else sparse.csr_matrix)(
            form["arrays"], form["shape"]
        )
        matrix.check_format()
        return matrix
    return _FAMILIES[form["kind"]][form["name"]](**form["parameters"])


def _stream_state(stream: Stream) -> dict[str, Any]:
    random, log = (stream.sampler.seed, stream.sampler.draws), np.array(stream.log, float)
    coef, intercept = stream.coefficients()
    used = np.flatnonzero(coef.any(axis=0))
    return {
        "model": (used, coef[:, used], intercept),
        "stream": stream.learner.saved(),
        "random": random,
        "key": stream.key,
        "t": stream.t,
        "earlier": stream.earlier,
        "log": log,
    }


def _rebuild_stream(state: dict[str, Any]) -> Stream:
    stream = Stream(
        OnlineLearner(**state["stream"]),
        Sampler(*state["random"]),
        state["key"],
        state["t"],
        state["earlier"],
    )
    stream.log.extend((loss, int(calls), seconds) for loss, calls, seconds in state["log"].tolist())
    if "model" in state:  # Format 1 leaves it to the learner.
        (used, weights, intercept), learner = state["model"], stream.learner
        if (weights.shape, intercept.shape) != ((learner.n_outputs, len(used)), (learner.n_outputs,)):
            raise ValueError(_DAMAGED)
        coef = np.zeros((learner.width, learner.n_outputs)).T
        coef[:, used] = weights
        stream.loaded = coef, np.array(intercept)
    return stream


def _fields(record: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _progress_state(progress: Progress) -> dict[str, Any]:
    scaler = progress.scaler
    return _fields(progress, _PROGRESS) | {
        "scaler": {
            "features": scaler.feature_moments and _fields(scaler.feature_moments, _MOMENTS),
            "target": scaler.target_moments and _fields(scaler.target_moments, _MOMENTS),
            **_fields(scaler, _SCALER),
        }
    }


def _rebuild_progress(state: dict[str, Any]) -> Progress:
    saved = state["scaler"]
    features, target = (saved[name] and Moments(**saved[name]) for name in ("features", "target"))
    state = {**state, "scaler": Scaler(features, target, **{name: saved[name] for name in _SCALER})}
    return Progress(**state)
