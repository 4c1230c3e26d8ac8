"""Faults that SGD tools are known for, each with the right answer."""

import _thread
import pickle
import signal
import threading
import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, scale

from sksg import SGClassifier, SGRegressor, solvers
from tests.reference import Objective, parameters
from tests.samples import NAMES, estimator, make, short_budget

CANCER, DIABETES = load_breast_cancer(return_X_y=True), load_diabetes(return_X_y=True, scaled=False)
STEPPING = [name for name in NAMES if solvers.registry.BY_NAME[name].takes_step]


@short_budget
@pytest.mark.parametrize("solver", ["auto", *STEPPING])
def test_a_given_step_is_used(solver):
    pipeline = make_pipeline(PolynomialFeatures(1), SGClassifier(solver=solver, max_iter=20, random_state=0))
    search = GridSearchCV(pipeline, {"sgclassifier__eta0": [1e-4, 1e-3, 1e-2]}, scoring="neg_log_loss", cv=2)
    assert len(set(search.fit(*CANCER).cv_results_["mean_test_score"])) == 3
    assert search.best_estimator_[-1].eta0_ == search.best_params_["sgclassifier__eta0"]


def test_unscaled_regression():
    assert SGRegressor(alpha=1e-4).fit(*DIABETES).score(*DIABETES) == pytest.approx(0.518, abs=5e-4)
    assert SGRegressor().fit(*DIABETES).score(*DIABETES) > 0.51


@pytest.mark.parametrize("solver", ["gd", "sgd", "dynamic", "saga", "svrg", "sarah", "adagrad", "adam"])
def test_divergence_raises(solver):
    with pytest.raises(ValueError, match=r"diverged: eta0=1e\+06"):
        SGRegressor(solver=solver, eta0=1e6, random_state=0).fit(*DIABETES)


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_ending_worse_than_the_start_warns(solver):
    with pytest.warns(ConvergenceWarning, match="worse than it started"):
        SGClassifier(solver=solver, eta0=100, max_iter=1, tol=None, random_state=0).fit(*make())


def test_units_do_not_change_the_score():
    X, y = DIABETES
    assert SGRegressor().fit(X, y * 1e-4).score(X, y * 1e-4) == pytest.approx(
        SGRegressor().fit(X, y).score(X, y)
    )
    X, y = CANCER
    assert SGClassifier().fit(X * 1e-3, y).score(X * 1e-3, y) == SGClassifier().fit(X, y).score(X, y) > 0.985


@pytest.mark.parametrize(
    "given",
    [{}, {"eta0": 0.01}, {"learning_rate": "optimal"}, *({"solver": name} for name in NAMES)],
    ids=str,
)
def test_the_optimum_or_a_warning(given):
    X, y = scale(CANCER[0]), CANCER[1]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = SGClassifier(random_state=0, **given).fit(X, y)
    assert [warning.category for warning in caught] == ([] if model.converged_ else [ConvergenceWarning])
    assert model.converged_ or given
    if model.converged_:
        tol = 1e-3 if model.solver_.noisy else model.solver_.tolerance
        assert Objective(X, y, alpha=model.alpha_).gap(model) < 2 * tol


def test_dense_and_sparse_give_one_model():
    X, y = load_digits(return_X_y=True)
    for given, tolerance in [({"tol": 1e-10}, 1e-3), ({"eta0": 0.01, "max_iter": 5, "tol": None}, 1e-10)]:
        dense, csr = (
            SGClassifier(random_state=0, **given).fit(form, y) for form in (X, sparse.csr_matrix(X))
        )
        assert_allclose(csr.predict_proba(X), dense.predict_proba(X), atol=tolerance)


def test_saga_with_a_few_heavy_rows():
    X, y = make(n=500)
    weights = np.where(np.arange(500) < 10, 200.0, 1.0)
    model = SGClassifier(solver="saga", standardize=False, random_state=0).fit(X, y, sample_weight=weights)
    assert Objective(X, y, weights=weights).gap(model) < 1.5e-6


def test_only_the_ratios_of_weights_matter():
    weights = np.random.default_rng(0).uniform(0.5, 2, len(DIABETES[1]))
    model = SGRegressor(eta0=0.01, max_iter=5, tol=None, random_state=0)
    first = model.fit(*DIABETES, sample_weight=weights).coef_
    assert_allclose(model.fit(*DIABETES, sample_weight=100 * weights).coef_, first)
    with pytest.raises(ValueError, match="Negative values in sample_weight"):
        model.fit(*DIABETES, sample_weight=weights - 1)
    with pytest.raises(ValueError, match=r"class_weight has the keys \[2\]"):
        SGClassifier(class_weight={0: 1, 1: 1, 2: 5}).fit(*CANCER)


def test_multiclass_probabilities():
    X, y = load_digits(return_X_y=True)
    train, test = slice(None, None, 2), slice(1, None, 2)
    ours = SGClassifier(alpha=1e-4).fit(X[train], y[train])
    peer = LogisticRegression(alpha=1e-4 * 899, solver="newton-cholesky").fit(X[train] / 16, y[train])
    assert log_loss(y[test], ours.predict_proba(X[test])) < 1.2 * log_loss(
        y[test], peer.predict_proba(X[test] / 16)
    )
    assert np.isfinite(ours.predict_log_proba(1e4 * X)).all()


def test_wide_indices():
    X, y = make(density=0.5)
    narrow, wide = sparse.csr_array(X), sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    model = SGClassifier(eta0=0.1, max_iter=3, tol=None, random_state=0)
    assert_allclose(
        model.fit(wide, y).decision_function(wide), model.fit(narrow, y).decision_function(narrow)
    )


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_rejected_refit_keeps_the_model(warm_start):
    X, y = DIABETES
    model = SGRegressor(warm_start=warm_start).fit(X, y)
    for given, data in [({}, (X[:, :3] * np.nan, y)), ({}, (X[:, :3], y[:5])), ({"eta0": 1e6}, (X, y))]:
        before = pickle.dumps(model.set_params(**given))
        with pytest.raises(ValueError):
            model.fit(*data)
        assert pickle.dumps(model) == before


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_ctrl_c_keeps_the_model(solver, request):
    # A background job ignores the signal.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    X, y = make(n=20000, d=20)
    model = SGClassifier(solver=solver, eta0=1e-3, max_iter=1, tol=None, warm_start=True).fit(X, y).fit(X, y)
    before = pickle.dumps(model.set_params(max_iter=10**5))
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert pickle.dumps(model) == before


@short_budget
@pytest.mark.parametrize("task", ["binary", "multioutput"])
@pytest.mark.parametrize(
    "given",
    [
        {},
        # SDCA's warm starts are Newton's. On all rows, STORM pays again for a value that one fit would keep.
        *({"solver": name} for name in NAMES if name not in ("sdca", "storm")),
        {"solver": solvers.STORM(rows_per_iteration=1)},
        *({"learning_rate": rule} for rule in ("optimal", "exponential", "adaptive", "bold_driver")),
        {"solver": solvers.SGD(momentum=0.5), "penalty": "l1", "average": 70},
        {"solver": solvers.SVRG(anchor_size=4)},
        {"solver": solvers.Dynamic(rule="norm_test")},
    ],
    ids=str,
)
def test_warm_starts_carry_on(given, task):
    X, y = make(task)
    once = estimator(task, max_iter=5, tol=None, n_iter_no_change=1, **given).fit(X, y)
    warm = estimator(task, max_iter=1, tol=None, n_iter_no_change=1, warm_start=True, **given)
    for _ in range(5):
        warm.fit(X, y)
    assert_allclose(parameters(warm), parameters(once), atol=1e-11)
    assert_array_equal(warm.t_, once.t_)
