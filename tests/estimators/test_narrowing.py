"""Leaving out the empty columns of a wide matrix changes nothing that a user sees."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import log_loss

from sksg import SGClassifier, solvers
from sksg.estimators import narrowing
from tests.samples import estimator, make, outputs, stream


def hashed(X, seed=0):
    places, narrow = np.random.default_rng(seed).permutation(5000).astype(np.int32), sparse.csr_array(X)
    return sparse.csr_array((narrow.data, places[narrow.indices], narrow.indptr), (len(X), 5000))


@pytest.mark.parametrize("task", ["binary", "multiclass", "multioutput"])
@pytest.mark.parametrize(
    "given",
    [
        {"solver": "adam", "batch_size": 8, "average": True},
        {"solver": "sgd", "penalty": "l1"},
        {"solver": "gd"},
    ],
    ids=str,
)
def test_a_fit_and_the_stream_after_it(task, given, monkeypatch):
    X, y = make(task, density=np.array([1, 0.95, 0.5, 0.5, 0.3, 0.3]))
    first, second = hashed(X), hashed(X) + hashed(X, 1)
    assert narrowing.narrowed(first, 1, None, None)[0].shape == X.shape

    def results():
        model = estimator(task, max_iter=3, tol=None, **given).fit(first, y)
        later = stream(pickle.loads(pickle.dumps(model)), second, y, 30, layouts=(sparse.csr_array,))
        return np.concatenate([model.coef_.ravel(), outputs(later, second).ravel()])

    found = results()
    monkeypatch.setattr(narrowing, "_LEAST_WIDTH", 10**6)
    assert_allclose(found, results(), atol=1e-9)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "row 0, column {}"), (1e200, "column {} of X")])
def test_an_error_names_the_column(value, message):
    X, y = make()
    (wide := hashed(X)).data[0] = value
    with pytest.raises(ValueError, match=message.format(wide.indices[0])):
        SGClassifier().fit(wide, y)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csr_array.toarray])
def test_a_validation_set_and_a_start_at_zero_change_nothing(layout):
    X, y = make(density=0.5)
    model, other = estimator(solver="adam", max_iter=3, tol=None), hashed(X) + hashed(X, 1)
    expected = model.fit(hashed(X), y).coef_
    assert_allclose(model.fit(hashed(X), y, np.zeros(5000), X_val=layout(other), y_val=y).coef_, expected)
    assert_allclose(model.history_["validation_loss"][-1], log_loss(y, model.predict_proba(other)))


def test_a_start_keeps_its_weights_on_empty_columns():
    X, y = make(density=0.5)
    start = np.where(np.arange(5000) == 7, 2.0, 0.0)
    model = estimator(penalty=None, eta0=0.1, max_iter=1, tol=None).fit(hashed(X), y, start)
    assert model.coef_[0, 7] == 2


def test_a_users_solver_sees_every_column():
    class Noting(solvers.GD):
        def epochs(self, problem, run):
            sizes.append(problem.n_parameters)
            return super().epochs(problem, run)

    (X, y), sizes = make(), []
    estimator(solver=Noting(), max_iter=1, tol=None).fit(hashed(X), y)
    assert sizes == [5001]
