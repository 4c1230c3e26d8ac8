"""The estimates of the held-out loss in `path_`, against leaving out each row in turn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import clone
from sklearn.linear_model import Lasso, LogisticRegression, RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from sksg import SGClassifier, SGRegressor
from tests.reference import standardized
from tests.samples import estimator, make


def ridge_losses(X, y, alphas):
    """Each fit without a row keeps the total penalty of all rows."""
    peer = RidgeCV(alphas * len(y), store_cv_results=True).fit(standardized(X)[0], y / y.std())
    return peer.cv_results_.mean(axis=0) / 2


def near_the_choice(model):
    near = np.abs(np.log10(model.path_["alpha"] / model.alpha_)) < 0.8
    return model.path_["alpha"][near], model.path_["loss"][near]


@pytest.mark.usefixtures("either_backend")
@pytest.mark.parametrize(("n", "d"), [(40, 30), (30, 100), (2000, 10)])
def test_squared_error(n, d):
    X, y = make("regression", n, d)
    y += np.random.default_rng(1).normal(size=n) * y.std() / 2
    path = SGRegressor().fit(X, y).path_
    assert_allclose(path["loss"], ridge_losses(X, y, path["alpha"]), rtol=0.01)


@pytest.mark.parametrize("d", [20, 100])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("task", ["multioutput", "multiclass"])
def test_the_eigendecomposition_gives_what_refitting_gives(task, fit_intercept, d, monkeypatch):
    (X, y), weights = make(task, 50, d, density=0.6), np.arange(50) % 4
    model = estimator(task, loss="squared_error", fit_intercept=fit_intercept)
    quick = clone(model).fit(X + 1, y, sample_weight=weights)
    monkeypatch.setattr("sksg.estimators.strength.exact_ridge", lambda *_: None)
    model.fit(X + 1, y, sample_weight=weights)
    assert quick.n_iter_ == 1 and quick.alpha_ == model.alpha_
    assert_allclose(quick.path_["loss"], model.path_["loss"], rtol=0.01)
    assert_allclose(quick.coef_, model.coef_, atol=1e-4)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_log_loss(task):
    """One Newton step falls ever shorter of a refit as the penalty weakens beyond the best."""
    X, y = make(task, n=60, d=10)
    alphas, losses = near_the_choice(SGClassifier().fit(X, y))
    peers = (LogisticRegression(alpha=alpha * len(y)) for alpha in alphas)
    predicted = (
        cross_val_predict(peer, standardized(X)[0], y, cv=LeaveOneOut(), method="predict_proba")
        for peer in peers
    )
    exact, chosen = np.array([log_loss(y, each) for each in predicted]), losses.argmin()
    assert_allclose(losses[: chosen + 1], exact[: chosen + 1], rtol=0.05 if task == "binary" else 0.1)
    assert exact[chosen] < 1.01 * exact.min()


def test_lasso():
    """The estimate holds the non-zero weights fixed, which flatters it a little."""
    X, y = make("regression", n=150, d=6)
    X = np.c_[X, np.random.default_rng(1).normal(size=(150, 80))]
    Z, t = standardized(X)[0], y / y.std()
    alphas, losses = near_the_choice(SGRegressor(penalty="l1").fit(X, y))
    predicted = (cross_val_predict(Lasso(alpha * 150 / 149), Z, t, cv=LeaveOneOut()) for alpha in alphas)
    assert_allclose(losses, [np.mean((each - t) ** 2) / 2 for each in predicted], rtol=0.2)


def test_a_large_sparse_problem_by_the_hessian_s_diagonal():
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((600, 900)) < 3 / np.arange(10, 910))
    y = X @ rng.normal(size=900) + 2 * rng.normal(size=600)
    model = SGRegressor().fit(sparse.csr_array(X), y)
    alphas, losses = near_the_choice(model)
    ratios = losses / ridge_losses(X, y, alphas)  # The estimate is meant to be too high for weak penalties.
    assert ratios.min() > 0.8 and ratios[alphas >= model.alpha_].max() < 1.2
    chosen, *others = ridge_losses(X, y, np.append(model.alpha_, np.geomspace(1e-4, 1, 17)))
    assert chosen < 1.03 * min(others)
