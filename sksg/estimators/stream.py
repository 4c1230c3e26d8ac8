"""The state of an online solver between calls to `partial_fit`, which cost the chunk's entries alone."""

import copy
from collections import deque
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from sksg.backends import OnlineLearner, Settings, StartingModel
from sksg.compiling.jit import Kernel
from sksg.core.dataset import Dataset
from sksg.core.problem import Array
from sksg.core.sampler import Sampler
from sksg.core.scaling import LARGEST, Scaler, rounding_of
from sksg.estimators.forms import Model
from sksg.estimators.parameters import AUTOMATIC_WIDTH, Method
from sksg.estimators.progress import Progress, alpha_key
from sksg.estimators.strength import slope_size
from sksg.fitting.history import STREAM_ENTRIES, History, continued
from sksg.inputs.arrays import plain_matrix, plain_numbers
from sksg.inputs.labels import weights_by_class

EMPTY = np.empty(0)
_ONE_ROW = np.zeros(1, np.uint32)


class Stream:
    """The learner, the random state, and the record of the latest calls."""

    def __init__(
        self,
        learner: OnlineLearner,
        sampler: Sampler,
        key: list[Any],
        t: float = 1.0,
        earlier: History | None = None,
    ) -> None:
        self.learner, self.sampler, self.key, self.t, self.earlier = learner, sampler, key, t, earlier
        self.log: deque[tuple[float, int, float]] = deque(maxlen=STREAM_ENTRIES)
        self.loaded: Model | None = None
        """The model as it was saved, until it learns again. Predicting from it compiles nothing."""
        self._checked: dict[str, Any] = {}

    @staticmethod
    def key_of(p: Any) -> list[Any]:
        """Return the parameters that give a learner's numbers their meaning."""
        return [p.loss, bool(p.fit_intercept), bool(p.standardize)]

    @classmethod
    def start(
        cls, p: Any, X: Any, n_outputs: int, settings: Settings, model: Model | None, earlier: Progress
    ) -> Stream:
        """Carry on from a model, if any, and from what another solver has seen."""
        old, experience = earlier.scaler, np.broadcast_to(earlier.experience, n_outputs)
        scaler = replace(old, centres=settings.fit_intercept, log_link=settings.loss.log_link)
        given = model and StartingModel(*model, scaler, earlier.n_rows, experience, earlier.class_totals)
        learner = OnlineLearner.start(X, n_outputs, settings, given)
        return cls(learner, Sampler(earlier.seed, earlier.draws), cls.key_of(p))

    def progress(self) -> Progress:
        """Return the state as any other solver takes it up."""
        seen, (loss, _, standardize) = self.learner.exported(), self.key
        assert seen.scaler.feature_moments
        scaler = seen.scaler if standardize else Scaler()
        return Progress(
            scaler=scaler,
            x=scaler.from_user(seen.coef, seen.intercept),
            alpha=self.learner.alpha,
            alpha_key=alpha_key(loss, self.learner.penalty),
            alpha_source="auto" if self.learner.has_automatic_alpha else "given",
            seed=self.sampler.seed,
            draws=self.sampler.draws,
            rows_seen=seen.rows,
            n_rows=seen.rows,
            weight=seen.scaler.feature_moments.weight,
            experience=seen.experience,
            class_totals=seen.class_totals,
        )

    def coefficients(self) -> Model:
        """The caller must not change them."""
        return self.loaded or self.learner.coefficients()

    def learn_checked(self, dataset: Dataset, labels: Array | None, shuffle: bool) -> None:
        """Learn from a chunk that has had the full checks. `labels` are those of the `Settings`."""
        X = dataset.X
        named = {
            "X": X if isinstance(X, np.ndarray) else X.data,
            "y": dataset.targets,
            "sample_weight": dataset.weights,
        }
        for name, values in named.items():
            if values is not None and float(max(values.max(initial=0), -values.min(initial=0))) > LARGEST:
                raise ValueError(f"{name} has a value beyond {LARGEST:g}, which overflows. Change its units.")
        targets = np.array(dataset.targets) if labels is None else labels[dataset.class_numbers][:, None]
        self._learn(X, targets, EMPTY if dataset.weights is None else np.array(dataset.weights), shuffle)

    def _learn(self, X: Any, targets: Array, weights: Array, shuffle: bool) -> None:
        """Learn from a valid chunk. If that fails or is interrupted, nothing has changed."""
        start = perf_counter() - Kernel.seconds
        n = len(targets)
        log = self.log
        t = self.t
        draws = self.sampler.draws
        _, calls, seconds = log[-1] if log else (0.0, 0, 0.0)
        try:
            loss = self.learner.learn(X, targets, weights, _ONE_ROW if n == 1 else self._order(n, shuffle))
            self.t = t + n
            log.append((loss, calls + 1, seconds + perf_counter() - Kernel.seconds - start))
        except BaseException:
            self.learner.undo()
            self.t, self.sampler.draws = t, draws
            if log and log[-1][1] > calls:
                log.pop()
            raise
        self.loaded = None
        self.learner.commit()

    def _order(self, n: int, shuffle: bool) -> Array:
        rows = np.arange(n, dtype=np.uint32)
        return self.sampler.shuffled(rows) if shuffle else rows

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
            if classes is None or _has_numeric_labels(classes)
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
        except ValueError, TypeError, KeyError, AttributeError:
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
        self._learn(X, targets, weights, self._shuffle)
        return True


def settings_of(p: Any, method: Method, dtype: np.dtype) -> Settings:
    """Return the estimator's parameters as a learner takes them."""
    solver: Any = method.solver
    settings = Settings(
        loss=method.loss,
        parameter=-AUTOMATIC_WIDTH if method.loss_parameter is None else method.loss_parameter,
        penalty=method.penalty,
        fit_intercept=p.fit_intercept,
        standardize=p.standardize,
        rate=solver.rate,
        memory=solver.memory or np.inf,
        alpha_factor=slope_size(method) if method.alpha is None else 0.0,
        rounding=rounding_of(dtype),
    )
    if (classes := getattr(p, "classes_", None)) is None:
        return settings
    labels = classes.astype(float) if _has_numeric_labels(classes) else np.arange(float(len(classes)))
    by_class = weights_by_class(p.class_weight, classes, np.ones(len(classes)))
    return settings._replace(labels=labels, class_weights=by_class, balanced=isinstance(p.class_weight, str))


def _has_numeric_labels(classes: Array) -> bool:
    """Return whether the labels can stand for themselves as floats."""
    return classes.dtype.kind in "biuf" and bool(np.abs(classes.astype(float)).max() < 2**52)


def _as_list(values: Any) -> list[Any]:
    if type(values) in (list, tuple, range):
        return list(values)
    return values.tolist()
