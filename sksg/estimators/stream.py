"""A `scale_free` stream as an estimator holds it, and the quick way through `partial_fit`."""

import copy
from collections import deque
from time import perf_counter
from typing import Any

import numpy as np

from sksg.backends import OnlineLearner
from sksg.core.problem import Array
from sksg.core.sampler import Sampler
from sksg.fitting.history import STREAM_ENTRIES, History, continued
from sksg.inputs.arrays import plain_matrix, plain_numbers

EMPTY = np.empty(0)
_ONE_ROW = np.zeros(1, np.uint32)


class Stream:
    """The stream, the random state, and the record of the latest calls."""

    def __init__(
        self, learner: OnlineLearner, sampler: Sampler, key: list[Any], t: float, earlier: History | None
    ) -> None:
        self.learner, self.sampler, self.t, self.earlier = learner, sampler, t, earlier
        self.key = key
        """The parameters that give the stream's numbers their meaning."""
        self.log: deque[tuple[float, int, float]] = deque(maxlen=STREAM_ENTRIES)
        self._checked: dict[str, Any] = {}

    def learn(self, X: Any, targets: Array, weights: Array, shuffle: bool) -> None:
        """Learn from a valid chunk. If that fails or is interrupted, nothing has changed."""
        start, n, log, t, draws = perf_counter(), len(targets), self.log, self.t, self.sampler.draws
        _, calls, seconds = log[-1] if log else (0.0, 0, 0.0)
        try:
            order = _ONE_ROW if n == 1 else np.arange(n, dtype=np.uint32)
            loss = self.learner.learn(
                X, targets, weights, self.sampler.shuffled(order) if shuffle and n > 1 else order
            )
            self.t = t + n
            log.append((loss, calls + 1, seconds + perf_counter() - start))
        except BaseException:
            self.learner.undo()
            self.t, self.sampler.draws = t, draws
            if log and log[-1][1] > calls:
                log.pop()
            raise
        self.learner.commit()

    def history(self, rate: float) -> History:
        objective, passes, seconds = np.array(self.log, float).reshape(-1, 3).T
        latest = {"objective": objective, "passes": passes, "seconds": seconds}
        latest |= {"step": np.full(len(passes), rate), "sample_size": np.ones(len(passes), int)}
        return continued(self.earlier, latest) if self.earlier else latest

    def note_checked(self, attributes: dict[str, Any]) -> None:
        """Note the estimator's attributes, which have passed every check and hold until they change."""
        self._checked = {} if attributes["verbose"] else dict(attributes)
        self._shuffle, names = attributes["shuffle"], attributes.get("feature_names_in_")
        self._names = None if names is None else names.tolist()
        classes = attributes.get("classes_")
        self._classes = None if classes is None else classes.tolist()
        self._codes = (
            None
            if classes is None or has_numeric_labels(classes)
            else {c: k for k, c in enumerate(classes.tolist())}
        )
        # These can be changed in place, without the estimator's knowledge.
        inner = [attributes.get("class_weight"), getattr(attributes["solver"], "__dict__", None)]
        self._inner = [(value, copy.copy(value)) for value in inner if value is not None]

    def learn_if_valid(self, attributes: dict[str, Any], X: Any, y: Any, classes: Any, weights: Any) -> bool:
        """Learn from a chunk that is plainly valid. Return False, with nothing done, for any other."""
        try:
            if attributes != self._checked or (self._inner and any(now != then for now, then in self._inner)):
                return False
            if classes is not None and _as_list(classes) != self._classes:
                return False
            if self._codes:
                y = [self._codes[label] for label in _as_list(y)]
        except (ValueError, TypeError, KeyError, AttributeError):
            return False
        learner = self.learner
        X = plain_matrix(X, self._names, learner.width)
        if X is None:
            return False
        n = X.shape[0]
        targets = plain_numbers(y, n, 1 if self._classes else learner.n_outputs)
        weights = EMPTY if weights is None else plain_numbers(weights, n, 1)
        if targets is None or weights is None:
            return False
        weights = weights if weights is EMPTY else weights[:, 0]
        if not learner.accepts(X, targets, weights):
            return False
        self.learn(X, targets, weights, self._shuffle)
        return True


def has_numeric_labels(classes: Array) -> bool:
    """Return whether the labels can stand for themselves as floats."""
    return classes.dtype.kind in "biuf" and bool(np.abs(classes.astype(float)).max() < 2**52)


def _as_list(values: Any) -> list[Any]:
    if type(values) in (list, tuple, range):
        return list(values)
    return values.tolist()
