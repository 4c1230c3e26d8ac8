"""Class labels and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from sksg.backends.choice import on_host
from sksg.checks import check_number
from sksg.problem import Array


def as_labels(y: Any, name: str) -> Array:
    y = on_host(y)
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise ValueError(f"Input {name} has masked labels. Drop their rows.")
    if not (type(y) is np.ndarray and y.ndim == 1):
        # A nullable pandas column would be turned into floats on the way.
        y = column_or_1d(np.asarray(y) if hasattr(y, "isna") else y, input_name=name, warn=True)
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError(f"Input {name} contains {'NaN' if np.isnan(y).any() else 'infinity'}.")
    return y


def distinct(labels: Array, name: str) -> Array:
    """Return the sorted classes, having checked that they are discrete and comparable."""
    if labels.dtype.kind in "iub" and len(labels):
        low, high = labels.min(), labels.max()
        if ((labels == low) | (labels == high)).all():
            return np.array([low, high] if low < high else [low])
    try:
        # NumPy would sort all of an object array in Python.
        classes = np.array(sorted(set(labels)), object) if labels.dtype == object else np.unique(labels)
    except TypeError as error:
        raise ValueError(f"Input {name} has missing labels (NaN, None) or labels of mixed types.") from error
    if classes.dtype.kind not in "iubU" and not (classes.dtype.kind == "f" and (classes % 1 == 0).all()):
        check_classification_targets(np.array(classes.tolist() * 3))  # Repeated, or it warns of so many.
    return classes


def encode(labels: Array, classes: Array, name: str) -> Array:
    """Return each label's position in `classes`."""
    if labels.dtype == object or classes.dtype == object:
        position = {label: k for k, label in enumerate(classes.tolist())}
        codes = np.array([position.get(label, -1) for label in labels.tolist()], np.intp)
        known = codes >= 0
    elif (labels.dtype.kind in "US") != (classes.dtype.kind in "US"):
        codes, known = np.zeros(len(labels), np.intp), np.zeros(len(labels), bool)
    else:
        codes = (labels == classes[1]).view(np.uint8) if len(classes) == 2 else classes.searchsorted(labels)
        known = classes.take(codes, mode="clip") == labels
    if not known.all():
        stranger = labels[~known][:1].tolist()[0]
        raise ValueError(f"{name} has the label {stranger!r}, which is not among the classes {classes}.")
    return codes


def weights_by_class(class_weight: Any, classes: Array, totals: Array | None) -> Array | None:
    """Return one weight per class. "balanced" needs `totals`, the sample weight of each class."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        assert totals is not None
        return np.divide(totals.sum() / len(classes), totals, out=np.ones(len(classes)), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    known = classes.tolist()
    if unknown := [key for key in class_weight if key not in known]:
        raise ValueError(f"class_weight has the keys {unknown}, which are not among the classes {classes}.")
    weights = [class_weight.get(label, 1.0) for label in known]
    for label, weight in zip(known, weights, strict=True):
        check_number(f"class_weight[{label!r}]", weight)
    return np.array(weights, np.float64)
