"""No automatic step ends a call far worse than it began."""

import numpy as np
import pytest

from sksg import solvers
from tests.samples import NAMES, estimator, make, real, relative_loss, short_budget, stream

pytestmark = short_budget

REAL = {
    **dict.fromkeys(
        ["a9a", "htru2", "ijcnn1_12", "cina0", "w8a", "covtype_15120", "mnist", "news20"], "binary"
    ),
    **dict.fromkeys(["bodyfat", "california_housing"], "regression"),
}


def check(task, solver, X, y, limit):
    given = {"solver": solver, "max_iter": 1, "tol": None}
    fitted = estimator(task, **given).fit(X, y)
    streamed = stream(estimator(task, **given), X, y, len(y), layouts=(lambda chunk: chunk,))
    assert max(relative_loss(model, X, y) for model in (fitted, streamed)) < limit


@pytest.mark.parametrize("name", REAL)
def test_real_data(name):
    X, y = real(name)
    X, y = (X[::8], y[::8] % 4) if name in ("mnist", "news20") else (X, y)
    for solver in NAMES:
        check(REAL[name], solver, X, y, 1.3)


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("solver", NAMES)
def test_few_rows_of_many_correlated_features(solver, task):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(150, 3))
    X = (factors @ rng.normal(size=(3, 1000)) + rng.normal(size=(150, 1000)) / 3 > 1) * 1.0
    y = factors[:, 0] + rng.normal(size=150)
    check(task, solver, X, y > 0 if task == "binary" else y, 1.3)


@pytest.mark.parametrize("batch_size", ["auto", 1])
def test_sarah_on_many_rows(batch_size):
    X, signal = make("regression", n=50000, density=0.5)
    y = signal > np.quantile(signal, 0.9)
    model = estimator(solver="sarah", batch_size=batch_size).partial_fit(X, y, classes=[0, 1])
    assert max(model.history_["objective"][0] / np.log(2), relative_loss(model, X, y)) < 0.7


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_rash_step_does_not_undo_a_good_model(method):
    class Rash(solvers.Adam):
        def first_step(self, problem, run):
            return 10.0

    X, y = make("regression", n=500)
    model = estimator("regression").fit(X, y)
    before = relative_loss(model, X, y)
    getattr(model.set_params(solver=Rash(), warm_start=True, max_iter=1, tol=None), method)(X, y)
    assert relative_loss(model, X, y) < (3 if method == "fit" else 1.25) * before + 0.05
