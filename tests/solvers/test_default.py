"""The default fit reaches the optimum on awkward data, as an independent solver finds it."""

from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.linear_model import LassoLars

from sksg import SGClassifier, SGRegressor
from sksg.solvers.newton import reuse
from tests import awkward
from tests.reference import Objective, parameters, standardized
from tests.samples import PENALTIES, make, short_budget

SMOOTH = [
    *((loss, 2) for loss in ("log_loss", "squared_hinge", "modified_huber")),
    ("log_loss", 4),
    ("squared_hinge", 3),
    *((loss, 0) for loss in ("squared_error", "huber", "squared_epsilon_insensitive", "poisson")),
]
KINKED = [("hinge", 2), ("hinge", 3), ("epsilon_insensitive", 0), ("quantile", 0)]


def excess(model, X, y, weights=None):
    """Return how far the model is above the best that the independent solver finds, as `tol` measures it."""
    X = X.toarray() if sparse.issparse(X) else X
    Z, x, epsilon = X.astype(float), parameters(model), model.epsilon
    if model.standardize:
        # Heavy tails get the scale of their bulk, which the reference does not know.
        centre, scale = standardized(Z, weights)[1], model.feature_scales_
        Z = (Z - centre) / scale
        x = np.vstack([x[:-1] * scale[:, None], x[-1] + centre @ x[:-1]])
        if model.loss == "poisson":
            mean = np.average(y, weights=weights)
            y, x[-1] = y / mean, x[-1] - np.log(mean)
        elif isinstance(model, SGRegressor):
            mean = np.average(y, weights=weights)
            unit = np.average((y - mean) ** 2, weights=weights) ** 0.5
            y, x[-1], epsilon = (y - mean) / unit, x[-1] - mean, epsilon != "auto" and epsilon / unit
            x /= unit
    parameter = model.quantile if model.loss == "quantile" else epsilon
    alpha, ratio = (model.alpha_, PENALTIES[model.penalty]) if model.penalty else (0, 0)
    f = Objective(Z, y, model.loss, alpha, ratio, weights, parameter)
    best = awkward.least_value(f, x)
    return (f.value(x) - best) / max(best, 1e-10 * f.value(0 * x))


def check(case, tol, traits, penalty, log_alpha, standardize, layout, seed):
    loss, classes = case
    X, y, weights = awkward.make(traits, classes, loss == "poisson", seed)
    kind, given = (SGClassifier, {}) if classes else (SGRegressor, {"quantile": 0.8})
    model = kind(loss, penalty=penalty, alpha=10**log_alpha, epsilon=0.3, standardize=standardize, **given)
    model.fit(layout(X), y, sample_weight=weights)
    assert model.converged_ and model.optimality_ <= tol
    assert excess(model, X, y, weights) <= tol


AWKWARD = {
    "traits": st.sets(st.sampled_from(awkward.TRAITS), max_size=4),
    "penalty": st.sampled_from(list(PENALTIES)),
    "log_alpha": st.integers(-8, 1),
    "standardize": st.booleans(),
    "layout": st.sampled_from([np.asarray, sparse.csr_array]),
    "seed": st.integers(0, 1000),
}


@pytest.mark.usefixtures("either_backend")
@settings(max_examples=120, deadline=None, derandomize=True)
@given(case=st.sampled_from(SMOOTH), **AWKWARD)
def test_smooth_losses(case, **choices):
    check(case, 1e-6, **choices)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(case=st.sampled_from(KINKED), **AWKWARD)
def test_losses_with_a_kink(case, **choices):
    check(case, 1e-3, **choices)


def test_a_hinge_on_wide_unscaled_separable_rows():
    check(("hinge", 3), 1e-3, {"wide", "scales"}, "l2", 0, False, np.asarray, 0)


@short_budget
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("penalty", [None, "l2", "l1"])
@pytest.mark.parametrize("width", [1, 28])
@pytest.mark.usefixtures("either_backend")
def test_a_signal_in_the_difference_of_two_timestamps(width, penalty, seed):
    rng = np.random.default_rng(seed)
    start, duration = 1.7e9 + rng.uniform(0, 3e8, 2000), rng.exponential(1, 2000)
    X = np.column_stack([start, start + duration, rng.standard_normal((2000, width))])
    y = duration + X[:, 2] + rng.standard_normal(2000)
    model = SGRegressor(penalty=penalty, alpha=1e-7, standardize=False).fit(X, y)
    A = np.column_stack([(start - 1.7e9) / 1e8, X[:, 1] - start, X[:, 2:], np.ones(2000)])
    assert model.converged_ or penalty == "l1"  # L1 may be unable to tell, and then warns.
    assert np.sum((model.predict(X) - y) ** 2) < (1 + 2e-6) * np.linalg.lstsq(A, y)[1][0]


@pytest.mark.parametrize("limit", [0, 200], ids=["diagonal", "blocks"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("case", [*SMOOTH[::3], SMOOTH[5], KINKED[0]], ids=str)
@pytest.mark.parametrize("traits", [("scales", "offsets"), ("collinear", "weights")], ids=str)
@pytest.mark.usefixtures("either_backend")
def test_without_the_whole_hessian(traits, case, penalty, layout, limit, monkeypatch):
    monkeypatch.setattr(reuse, "MAX_MATRIX", limit)
    check(case, 1e-3 if case in KINKED else 1e-6, traits, penalty, -3, False, layout, 0)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("alpha", [1e-8, 1e-4])
@pytest.mark.parametrize("order", ["sorted", "periodic"])
def test_many_rows_with_rare_features_and_a_rare_class(order, alpha, standardize):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal((100_000, 4)), np.zeros((100_000, 3))])
    y = np.zeros(len(X), int)
    y[np.argsort(X[:, 0] + rng.logistic(size=len(X)))[-10:]] = 1
    X[y.argmax(), 4], X[[5, 77], 5], X[::16, 6] = 1, 1e4, 1
    rows = np.argsort(y) if order == "sorted" else slice(None)
    model = SGClassifier(alpha=alpha, standardize=standardize).fit(X[rows], y[rows])
    assert model.converged_ and excess(model, X, y) <= 1e-6


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.usefixtures("either_backend")
def test_a_lasso_with_as_many_weights_as_rows(layout):
    X, y = make("regression", n=80, d=2500, density=0.5)
    model = SGRegressor(penalty="l1", standardize=False, alpha=1e-3).fit(layout(X), y)
    f, exact = Objective(X, y, "squared_error", 1e-3, 1.0), LassoLars(1e-3).fit(X, y)
    least = f.value(np.append(exact.coef_, exact.intercept_)[:, None])
    assert model.converged_ and model.n_iter_ < 30 and f.value(parameters(model)) <= least * (1 + 1e-6)


def test_a_hundred_classes():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 100
    X = 2 * rng.standard_normal((100, 25))[y] + 3 * rng.standard_normal((2000, 25))
    model, f = SGClassifier(standardize=False).fit(X, y), Objective(X, y)
    start = parameters(model)

    def flat(x):
        return f.value(x.reshape(start.shape)), f.gradient(x.reshape(start.shape)).ravel()

    best = optimize.minimize(
        flat, start.ravel(), jac=True, method="L-BFGS-B", options={"ftol": 1e-14, "gtol": 0}
    )
    assert model.converged_ and f.value(start) <= best.fun * (1 + 1e-6)


@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge", "hinge"])
@pytest.mark.usefixtures("either_backend")
def test_separable_data_without_a_penalty_ends_finite(loss):
    X, _ = make()
    with pytest.warns(match="separable") if loss == "log_loss" else nullcontext():
        model = SGClassifier(loss, penalty=None).fit(X, X[:, 0] > 0)
    assert (
        model.converged_ == (loss != "log_loss") and model.n_iter_ < 60 and model.score(X, X[:, 0] > 0) == 1
    )
    assert np.abs(model.coef_).max() < 1e4


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
@pytest.mark.usefixtures("either_backend")
def test_a_perfect_fit_ends_promptly(loss):
    X, _ = make(n=20000)
    model = SGRegressor(loss, penalty=None).fit(X, X @ np.arange(6) + 7)
    assert model.converged_ and model.n_iter_ < 15
    assert_allclose(model.coef_, np.arange(6), atol=1e-6)


def test_the_result_is_repeatable_without_a_seed():
    X, y = make(n=50000, d=20)
    assert_array_equal(SGClassifier().fit(X, y).coef_, SGClassifier().fit(X, y).coef_)


@pytest.mark.parametrize("solver", ["saga", "gd"])
def test_a_solver_that_stalls_on_raw_columns_says_so(solver):
    rng = np.random.default_rng(0)
    X = np.column_stack([1.7e9 + rng.uniform(0, 3e7, 300), rng.standard_normal(300)])
    with pytest.warns(match="optimum"):
        model = SGRegressor(solver=solver, standardize=False, max_iter=50).fit(X, X[:, 1])
    assert not model.converged_ and model.optimality_ > 1e-6
