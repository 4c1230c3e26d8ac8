"""Class labels and class weights."""

from collections.abc import Mapping
from numbers import Number, Real
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from sksg.backends import on_host
from sksg.core.checks import check_number
from sksg.core.problem import Array
from sksg.inputs.arrays import as_weights

_FEW_CLASSES = 1000


def as_labels(y: Any, name: str) -> Array:
    y = on_host(y)
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise ValueError(f"Input {name} has masked labels. Drop their rows.")
    if not (type(y) is np.ndarray and y.ndim == 1):
        # A nullable pandas column would be turned into floats on the way.
        given, y = y, column_or_1d(np.asarray(y) if hasattr(y, "isna") else y, input_name=name, warn=True)
        y = np.array(given, object).ravel() if isinstance(given, list | tuple) and _may_be_rounded(y) else y
    if y.dtype == object and all(issubclass(kind, Real) for kind in set(map(type, y))):
        y = _unboxed(y)
    if y.dtype.kind in "mM" and np.isnat(y).any():
        raise ValueError(f"Input {name} has missing labels (NaT). Drop their rows.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError(f"Input {name} contains {'NaN' if np.isnan(y).any() else 'infinity'}.")
    return y


def _unboxed(numbers: Array) -> Array:
    """Give objects that are numbers a numeric dtype, unless that would round them."""
    plain = np.array(numbers.tolist())
    return numbers if _may_be_rounded(plain) else plain


def _may_be_rounded(labels: Array) -> bool:
    """NumPy makes floats of integers that fit no one integer type, and those are exact up to 2^53."""
    return labels.dtype.kind == "f" and 2**53 < np.abs(labels).max(initial=0) < np.inf


def distinct(labels: Array, name: str) -> Array:
    """Return the sorted classes, having checked that they are discrete and comparable."""
    if labels.dtype.kind in "iub" and len(labels):
        low, high = labels.min(), labels.max()
        if ((labels == low) | (labels == high)).all():
            return np.array([low, high] if low < high else [low])
    try:
        # NumPy would sort all of an object array in Python.
        classes = np.fromiter(sorted(set(labels)), object) if labels.dtype == object else np.unique(labels)
        if classes.dtype == object and not all(label is not None and label == label for label in classes):
            raise TypeError("A missing label that happens to sort.")
    except TypeError as error:
        raise ValueError(f"Input {name} has missing labels (NaN, None) or labels of mixed types.") from error
    if classes.dtype.kind in "fcO" and any(_is_fractional(c) for c in classes):
        raise ValueError(
            f"Unknown label type: continuous. A classifier needs discrete classes in {name}. For amounts, "
            "use SGRegressor."
        )
    return classes


def _is_fractional(label: Any) -> bool:
    return isinstance(label, Number) and label != int(label.real)  # type: ignore[attr-defined]


def refuse_identifiers(n_classes: int, n_rows: int) -> None:
    """A column of identifiers, taken for labels, would take hours and teach nothing."""
    if n_classes > max(_FEW_CLASSES, n_rows / 2):
        raise ValueError(
            f"y has {n_classes:,} classes in {n_rows:,} rows, so it looks like identifiers or amounts. "
            f"Beyond {_FEW_CLASSES:,} classes, fit needs two rows per class on average. Check y, or use "
            "SGRegressor."
        )


def accuracy(y: Any, predicted: Array, sample_weight: Any) -> float:
    """scikit-learn's metric rounds large nullable integers, and refuses labels that are objects."""
    y = as_labels(y, "y")
    if len(y) != len(predicted):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {len(predicted)} rows and y has {len(y)}."
        )
    label = distinct(y, "y")[0]
    if any(isinstance(label, text) != isinstance(predicted[0], text) for text in (str, bytes)):
        raise ValueError(f"y has labels such as {y[0]!r}, but the classes are such as {predicted[0]!r}.")
    weights = as_weights(sample_weight, len(y), "sample_weight")
    if weights is not None and not weights.any():
        raise ValueError("sample_weight must have a non-zero sum.")
    return float(np.average(y == predicted, weights=weights))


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
