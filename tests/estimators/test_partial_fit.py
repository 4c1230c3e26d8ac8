import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sksg import SGClassifier, SGRegressor, solvers
from tests.reference import parameters
from tests.samples import NAMES, estimator, make, outputs, short_budget, stream


@pytest.mark.parametrize(
    "given",
    [{"penalty": "l1", "alpha": 0.05}, {"average": True}, {"learning_rate": "optimal"}, {"solver": "adam"}],
    ids=str,
)
def test_chunks_are_one_epoch(given):
    X, y = make("multiclass")
    shared = {"eta0": 0.05, "batch_size": 1, "shuffle": False, "standardize": False} | given
    whole = SGClassifier(max_iter=1, tol=None, **shared).fit(X, y)
    chunked = stream(SGClassifier(**shared), X, y, 7)
    assert_allclose(parameters(chunked), parameters(whole), atol=1e-12)
    assert (chunked.t_, chunked.n_iter_, chunked.history_["passes"][-1]) == (61, 1, 9)


@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize("solver", ["auto", *NAMES])
def test_every_solver_learns_a_raw_stream(solver, task):
    X, y = make(task, n=4000)
    X, y = X * [1e-4, 1e5, 1, 3, 1, 1] + 1000, y if task == "multiclass" else 1e4 * y + 5e4
    best = estimator(task).fit(X, y).score(X, y)
    assert stream(estimator(task, solver=solver), X, y, 200).score(X, y) > best - 0.03


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_single_raw_rows(task):
    X, y = make(task, n=1500)
    X = X * [1e-4, 1e5, 1, 3, 1, 1] + 1000
    assert stream(estimator(task), X, y, 1).score(X, y) > estimator(task).fit(X, y).score(X, y) - 0.1


def test_dense_and_sparse_chunks_may_alternate():
    X, y = make("multiclass", density=0.5)
    model = SGClassifier(solver=solvers.SGD(momentum=0.5), eta0=0.05, batch_size=2, random_state=0)
    expected = parameters(stream(pickle.loads(pickle.dumps(model)), X, y, 10))
    assert_allclose(
        parameters(stream(model, X, y, 10, layouts=(np.asarray, sparse.csr_array))), expected, atol=1e-12
    )


def test_weights_are_relative_to_the_whole_stream():
    model = SGRegressor(eta0=0.1, standardize=False, penalty=None)
    model.partial_fit([[0.0]], [0.0], sample_weight=[1]).partial_fit([[0.0]], [1.0], sample_weight=[3])
    assert model.intercept_ == pytest.approx(0.1 * 3 / 2)


def test_assigned_coefficients_take_effect():
    X, y = make("regression")
    model = SGRegressor(eta0=1e-14).partial_fit(X, y)
    kept = model.coef_
    model.coef_, model.intercept_ = np.arange(6.0), np.array([2.0])
    assert_allclose(model.partial_fit(X, y).predict(X), X @ np.arange(6) + 2, atol=1e-9)
    assert_allclose(kept, 0, atol=1e-9)


def test_partial_fit_refines_a_fit():
    X, y = make("regression", n=2000)
    model = SGRegressor(random_state=0).fit(X, y)
    before = model.score(X, y)
    assert stream(model, X[:200], y[:200], 10).score(X, y) > before - 0.02


def test_bad_and_empty_chunks_change_nothing():
    X, y = make()
    with pytest.raises(ValueError, match="classes must be passed"):
        SGClassifier().partial_fit(X, y)
    model = SGClassifier(random_state=0).partial_fit(X, y, classes=[0, 1])
    before, scores = pickle.dumps(model), outputs(model, X)
    for arguments, message in [
        ((X, y + 1), "label 2"),
        ((X[:, 1:], y), "features"),
        ((X, y, [0, 2]), "not the same"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    model.partial_fit(X[:0], y[:0]).partial_fit(X, y, sample_weight=0 * y)
    assert pickle.dumps(model) == before
    assert_array_equal(outputs(model, X), scores)


@short_budget
def test_a_diverging_stream_raises():
    with pytest.raises(ValueError, match="eta0"):
        stream(SGRegressor(eta0=3.0), *make("regression"), 1)
