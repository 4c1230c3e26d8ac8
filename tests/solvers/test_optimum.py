"""Untuned, each solver reaches the optimum that SciPy or scikit-learn finds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, QuantileRegressor
from sklearn.svm import SVC

from sksg import SGClassifier, SGRegressor, solvers
from tests.reference import Objective, parameters, standardized
from tests.samples import NAMES, PENALTIES, estimator, make, outputs, real, short_budget, skip_unless_able

VARIANTS = [
    solvers.SGD(momentum=0.9),
    solvers.SGD(replace=True),
    solvers.SAGA(replace=True),
    solvers.SVRG(option="II", replace=True),
    solvers.SVRG(anchor_size=8),
    solvers.SARAH(plus=True),
    solvers.Dynamic(rule="norm_test"),
]


@short_budget
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("solver", NAMES + VARIANTS, ids=str)
@pytest.mark.usefixtures("either_backend")
def test_optimum(solver, penalty, task, layout):
    skip_unless_able(solver, PENALTIES[penalty])
    X, y = make(task, n=200, d=8, density=0.5)
    model = estimator(task, solver=solver, penalty=penalty, alpha=0.03, standardize=False)
    model.set_params(tol=1e-6 if solver in ("storm", "sirtr") else "auto").fit(layout(X), y)
    f = Objective(X, y, model.loss, 0.03, PENALTIES[penalty])
    if model.solver_.noisy:
        assert f.gap(model) < (1.5e-3 if model.converged_ else 1e-2)
    else:
        assert model.converged_
        assert f.gap(model) < 1.5e-6
        assert not parameters(model)[np.abs(f.gradient(f.solve())) < 0.9 * f.l1].any()


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_sgd_gives_exact_zeros(layout):
    X, y = make("regression", n=500, d=8, density=0.5)
    model = SGRegressor(solver="sgd", penalty="l1", alpha=0.1, random_state=0).fit(layout(X), y)
    assert model.coef_.any()
    assert not model.coef_[-2:].any()


@pytest.mark.parametrize("solver", ["saga", "svrg", "adagrad"])
@pytest.mark.parametrize("batch_size", [1, 7])
def test_sparse_steps_handle_rare_and_absent_features(solver, batch_size):
    X, y = make("binary", n=200, d=60, density=0.01)
    X[:, 0] = 0
    model = SGClassifier(solver=solver, alpha=0.1, batch_size=batch_size, standardize=False, random_state=0)
    model.fit(sparse.csr_array(X), y, coef_init=np.ones(60))
    assert Objective(X, y, alpha=0.1).gap(model) < (1.5e-3 if model.solver_.noisy else 1.5e-6)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    loss=st.sampled_from(
        ["log_loss", "squared_hinge", "modified_huber", "huber", "squared_epsilon_insensitive"]
    ),
    task=st.sampled_from(["binary", "multiclass"]),
    penalty=st.sampled_from(list(PENALTIES)),
    log_alpha=st.floats(-3, 0),
    seed=st.integers(0, 1000),
)
def test_default_reaches_the_optimum_in_standard_units(loss, task, penalty, log_alpha, seed):
    rng = np.random.default_rng(seed)
    X, y = make(task, n=80, density=np.array([1, 1, 0.5, 0.1, 1, 0.97]), seed=seed)
    X = (X + np.array([1e4, 0, 0, 0, 3, 0])) * 10 ** rng.uniform(-6, 9, 6)
    weights, alpha = rng.lognormal(size=80), 10**log_alpha
    model = SGClassifier(loss, penalty=penalty, alpha=alpha, epsilon=0.5).fit(X, y, sample_weight=weights)
    Z, centre, scale = standardized(X, weights)
    f = Objective(Z, y, loss, alpha, PENALTIES[penalty], weights, parameter=0.5)
    x = np.vstack([(model.coef_ * scale).T, model.intercept_ + model.coef_ @ centre])
    assert f.value(x) < f.value(f.solve()) * (1 + 1.5e-6)


@short_budget
@pytest.mark.parametrize("solver", [name for name in NAMES if name != "sdca"])
def test_poisson(solver):
    X, signal = make("regression", n=300)
    y = np.random.default_rng(0).poisson(50 * np.exp(signal / 2)) * 1.0
    ours = SGRegressor("poisson", solver=solver, penalty=None, random_state=0).fit(100 * X + 5, y)
    theirs = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10).fit(X, y)
    assert_allclose(ours.predict(100 * X + 5), theirs.predict(X), rtol=0.15 if ours.solver_.noisy else 0.01)


def test_hinge_and_quantile():
    X, y = make("binary", n=300)
    ours = SGClassifier("hinge", alpha=0.01, standardize=False, random_state=0).fit(X, y)
    f = Objective(X, y, "hinge", 0.01)
    assert f.value(parameters(ours)) < 1.002 * f.value(parameters(SVC(kernel="linear", C=1 / 3).fit(X, y)))

    X, y = make("regression", n=300)
    ours = SGRegressor("quantile", quantile=0.8, penalty=None, random_state=0).fit(X, y)
    f = Objective(X, y, "quantile", 0.0, parameter=0.8)
    assert f.value(parameters(ours)) < 1.002 * f.value(
        parameters(QuantileRegressor(quantile=0.8, alpha=0).fit(X, y))
    )


@short_budget
@pytest.mark.parametrize("task", ["multiclass", "multioutput"])
@pytest.mark.parametrize("solver", NAMES)
def test_units_change_no_prediction(solver, task):
    X, y = make(task, n=100, density=np.array([1, 1, 0.5, 0.2, 1, 1]))
    other = X * [1e-6, 1e9, -3, 1e4, 1, 7] + [0, 1e12, 0, 0, 1e3, 0]
    scale, shift = (np.array([1e-4, 1e6]), np.array([0.1, 1e7])) if task == "multioutput" else (1, 0)
    first = outputs(estimator(task, solver=solver, max_iter=8, tol=None).fit(X, y), X)
    second = outputs(
        estimator(task, solver=solver, max_iter=8, tol=None).fit(other, y * scale + shift), other
    )
    assert_allclose((second - shift) / scale, first, atol=1e-7)


@short_budget
@pytest.mark.parametrize("name", ["bodyfat", "california_housing", "htru2", "cina0"])
@pytest.mark.parametrize(
    "given", [*({"solver": name} for name in NAMES), {"learning_rate": "armijo"}], ids=str
)
def test_untuned_on_raw_real_data(given, name):
    X, y = real(name)
    task = "binary" if name in ("htru2", "cina0") else "regression"
    peer = LogisticRegression(solver="newton-cholesky") if task == "binary" else LinearRegression()
    Z = standardized(X)[0]
    assert estimator(task, max_iter=200, **given).fit(X, y).score(X, y) > peer.fit(Z, y).score(Z, y) - 0.005
