"""Set a `scale_free` stream up from an estimator's parameters and state, and take its state back."""

from typing import Any

import numpy as np

from sksg.backends import OnlineLearner, Settings, StartingModel
from sksg.core.dataset import Dataset
from sksg.core.problem import Array
from sksg.core.scaling import LARGEST, Scaler
from sksg.estimators.parameters import AUTOMATIC_WIDTH, Method
from sksg.estimators.progress import Progress
from sksg.estimators.stream import Stream, has_numeric_labels
from sksg.inputs.labels import weights_by_class
from sksg.solvers import ScaleFree


def key_of(p: Any) -> list[Any]:
    """Return the parameters that a stream cannot change without being set up again."""
    return [p.loss, bool(p.fit_intercept), bool(p.standardize)]


def settings_of(p: Any, method: Method) -> Settings:
    solver = method.solver
    assert isinstance(solver, ScaleFree)
    settings = Settings(
        loss=method.loss,
        parameter=-AUTOMATIC_WIDTH if method.loss_parameter is None else method.loss_parameter,
        penalty=method.penalty,
        fit_intercept=p.fit_intercept,
        standardize=p.standardize,
        rate=solver.rate,
        memory=solver.memory or np.inf,
    )
    if (classes := getattr(p, "classes_", None)) is None:
        return settings
    labels = classes.astype(float) if has_numeric_labels(classes) else np.arange(float(len(classes)))
    by_class = weights_by_class(p.class_weight, classes, np.ones(len(classes)))
    return settings._replace(labels=labels, class_weights=by_class, balanced=isinstance(p.class_weight, str))


def new_stream(
    X: Any, n_outputs: int, settings: Settings, start: tuple[Array, Array] | None, earlier: Progress | None
) -> OnlineLearner:
    if start is None:
        return OnlineLearner.start(X, n_outputs, settings)
    if earlier is None:
        return OnlineLearner.start(
            X, n_outputs, settings, StartingModel(*start, Scaler(), 0, np.zeros(n_outputs))
        )
    old = earlier.scaler
    scaler = Scaler(old.feature_moments, old.target_moments, settings.fit_intercept, settings.loss.log_link)
    seed = StartingModel(*start, scaler, earlier.n_rows, earlier.experience, earlier.class_totals)
    return OnlineLearner.start(X, n_outputs, settings, seed)


def chunk_of(dataset: Dataset, settings: Settings) -> tuple[Any, Array, Array]:
    """Return a checked sample, without class weights, as a stream takes it."""
    X, labels = dataset.X, settings.labels
    for values, name in (
        (X if isinstance(X, np.ndarray) else X.data, "X"),
        (dataset.targets, "y"),
        (dataset.weights, "sample_weight"),
    ):
        if values is not None and float(max(values.max(initial=0), -values.min(initial=0))) > LARGEST:
            raise ValueError(f"{name} has a value beyond {LARGEST:g}, which overflows. Change its units.")
    targets = np.array(dataset.targets) if labels is None else labels[dataset.class_numbers][:, None]
    return X, targets, np.empty(0) if dataset.weights is None else np.array(dataset.weights)


def progress_of(stream: Stream) -> Progress:
    """Return a stream's state as any solver takes it up."""
    seed = stream.learner.seed()
    assert seed.scaler.feature_moments
    scaler = seed.scaler if stream.key[2] else Scaler()
    return Progress(
        scaler=scaler,
        x=scaler.from_user(seed.coef, seed.intercept),
        seed=stream.sampler.seed,
        draws=stream.sampler.draws,
        rows_seen=seed.rows,
        n_rows=seed.rows,
        weight=seed.scaler.feature_moments.weight,
        experience=seed.experience,
        class_totals=seed.class_totals,
    )
