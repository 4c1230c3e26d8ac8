"""Small data sets, and the table of solvers that the tests run over."""

import os

import numpy as np
import pytest
from sklearn.metrics import log_loss

from examples import datasets
from sksg import SGClassifier, SGRegressor, solvers

NAMES = solvers.available()
TASKS = ("binary", "multiclass", "regression", "multioutput")
PENALTIES = {"l2": 0.0, "l1": 1.0, "elasticnet": 0.15}

short_budget = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def make(task="binary", n=60, d=6, density=1.0, seed=0):
    """Return X and y. Class labels are integers and regression targets floats. Two features are useless."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) * (rng.random((n, d)) < density)
    signal = X[:, :-2] @ rng.standard_normal((d - 2, 3)) + rng.standard_normal((n, 3)) + 0.3
    targets = {
        "binary": (signal[:, 0] > 0).astype(int),
        "multiclass": signal.argmax(axis=1),
        "regression": signal[:, 0],
        "multioutput": signal[:, :2],
    }
    return X, targets[task]


def plane():
    """Return a generator, and 1,000 rows around `y = 10 + 2 x0 - x1`."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    return rng, X, 10 + X @ [2, -1] + rng.normal(size=1000) / 2


def estimator(task="binary", **parameters):
    kind = SGClassifier if task in ("binary", "multiclass") else SGRegressor
    return kind(**{"random_state": 0} | parameters)


def skip_unless_able(solver, l1):
    if l1 and not (solvers.registry.BY_NAME[solver] if isinstance(solver, str) else solver).takes_l1:
        pytest.skip("the solver refuses L1")


def outputs(model, X):
    return model.decision_function(X) if isinstance(model, SGClassifier) else model.predict(X)


def stream(model, X, y, size, weights=None, layouts=(np.asarray,)):
    extra = {"classes": np.unique(y)} if isinstance(model, SGClassifier) else {}
    for k, start in enumerate(range(0, X.shape[0], size)):
        rows, layout = slice(start, start + size), layouts[k % len(layouts)]
        model.partial_fit(
            layout(X[rows]), y[rows], sample_weight=None if weights is None else weights[rows], **extra
        )
    return model


def relative_loss(model, X, y):
    """Return the mean loss over that of equal probabilities, or of the mean target."""
    if isinstance(model, SGClassifier):
        return log_loss(y, model.predict_proba(X)) / np.log(len(model.classes_))
    return 1 - model.score(X, y)


def real(name):
    if not os.environ.get("SKSG_DATA"):
        pytest.skip("SKSG_DATA does not name a folder of data sets")
    try:
        return datasets.load(name)
    except datasets.Unavailable as reason:
        pytest.skip(str(reason))
