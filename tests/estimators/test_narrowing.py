"""Leaving out the empty columns of a wide matrix changes nothing that a user sees."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sksg import SGClassifier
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
    assert narrowing.narrowed(first, 1, None)[0].shape == X.shape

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
