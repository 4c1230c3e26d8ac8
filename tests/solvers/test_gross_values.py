"""A few gross features or targets neither spoil the model nor pass for convergence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksg import SGClassifier, SGRegressor
from tests.samples import short_budget

ROBUST = ["huber", "quantile", "epsilon_insensitive"]


def line():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    return X, 10 + X @ [2, -1] + rng.normal(size=1000) / 2


@pytest.mark.parametrize("size", [1e8, 1e12, 1e16])
@pytest.mark.parametrize("given", [{}, {"alpha": 1e-4}, {"alpha": 1e-4, "penalty": "l1"}], ids=str)
@pytest.mark.parametrize(
    ("loss", "cuts"), [("log_loss", [10]), ("log_loss", [10, 12]), ("hinge", [10]), ("squared_hinge", [10])]
)
@pytest.mark.usefixtures("either_backend")
def test_a_gross_feature_on_the_right_side_holds_no_weight_back(loss, cuts, given, size):
    X, y = line()
    labels = np.digitize(y, cuts)
    gross = X.copy()
    gross[labels.argmax(), 0] = size
    model, clean = (SGClassifier(loss, **given).fit(rows, labels) for rows in (gross, X))
    assert model.converged_ and model.n_iter_ < 60
    assert model.score(X, labels) > clean.score(X, labels) - 0.01


@pytest.mark.parametrize("size", [1e8, 1e16])
@pytest.mark.parametrize("loss", ["log_loss", "hinge", "squared_hinge"])
def test_a_gross_feature_on_the_wrong_side_does_and_that_is_the_optimum(loss, size):
    X, y = line()
    X[(y > 10).argmax(), 0] = -size
    model = SGClassifier(loss, alpha=1e-4).fit(X, y > 10)
    assert model.converged_ and abs(model.coef_[0, 0]) < 100 / size


def fitted_with_gross_targets(size, loss, **given):
    X, y = line()
    y[:20] = size
    return SGRegressor(loss, alpha=1e-3, random_state=0, **given).fit(X, y)


@pytest.mark.parametrize("size", [1e6, 1e10, 1e15])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("solver", ["newton", "sdca"])
@pytest.mark.parametrize("loss", ROBUST)
def test_the_size_of_gross_targets_makes_no_difference(loss, solver, penalty, size):
    model = fitted_with_gross_targets(size, loss, solver=solver, penalty=penalty, tol=1e-6)
    exact = fitted_with_gross_targets(1e3, loss, solver="newton", penalty=penalty, tol=1e-8)
    assert model.converged_ and model.optimality_ > 0
    assert_allclose([*model.coef_, *model.intercept_], [*exact.coef_, *exact.intercept_], atol=3e-3)
    assert_allclose(model.coef_, [2, -1], atol=0.05)


@short_budget
@pytest.mark.parametrize("size", [1e6, 1e15, 1e20])
@pytest.mark.parametrize("loss", ROBUST)
def test_the_check_of_a_stochastic_solver_sees_past_gross_targets(loss, size):
    X, y = line()
    y[:20] = size
    optimum = fitted_with_gross_targets(size, loss, tol=1e-9)
    for factor in (1, 1.1):
        model = SGRegressor(loss, alpha=1e-3, solver="sgd", eta0=1e-12, max_iter=3)
        model.fit(X, y, coef_init=factor * optimum.coef_, intercept_init=optimum.intercept_)
        assert model.converged_ == (factor == 1)
