import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sksg import SGClassifier, solvers
from sksg.backends.base import summed
from sksg.backends.leave_one_out import choice
from sksg.core import problem
from sksg.estimators import predict as fitted_model
from sksg.fitting.strength import choosing
from sksg.solvers.newton import reuse
from tests.samples import make, short_budget
from tests.solvers.test_default import excess


def clusters(n, n_classes, d=5):
    rng, y = np.random.default_rng(0), np.arange(n) % n_classes
    return 2 * rng.standard_normal((n_classes, d))[y] + rng.standard_normal((n, d)), y


@pytest.fixture
def little_memory(monkeypatch):
    for module, name in (
        (problem, "MAX_SCORES"),
        (fitted_model, "MAX_SCORES"),
        (summed, "_SCORES_PER_CHUNK"),
        (choice, "_MOST_SCORES"),
    ):
        monkeypatch.setattr(module, name, 2**14)


@pytest.mark.parametrize("labels", [np.arange(20000), np.arange(20000).astype(str), np.arange(20000.0)])
def test_identifiers_are_refused(labels):
    with pytest.raises(ValueError, match=r"20,000 classes in 20,000 rows.*identifiers"):
        SGClassifier().fit(make(n=20000)[0], labels)


def test_one_row_for_each_of_a_few_classes_is_no_fault():
    X, y = clusters(50, 50, 20)
    assert SGClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("limit", [0, 2000, reuse.MAX_MATRIX], ids=["diagonal", "blocks", "matrix"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("given", [{}, {"penalty": "l1"}, {"loss": "squared_hinge"}], ids=str)
def test_a_fit_in_chunks_reaches_the_optimum(given, layout, limit, little_memory, monkeypatch):
    monkeypatch.setattr(reuse, "MAX_MATRIX", limit)
    (X, y), weights = clusters(700, 34, 2), np.arange(700) % 7
    model = SGClassifier(alpha=1e-3, **given).fit(layout(X), y, sample_weight=weights)
    assert model.converged_ and excess(model, X, y, weights) < 1e-6
    assert_array_equal(model.predict(layout(X)), model.decision_function(X).argmax(axis=1))


@short_budget
@pytest.mark.parametrize(
    ("given", "solver"), [({}, solvers.Newton), ({"early_stopping": True}, solvers.SVRG)]
)
def test_memory_does_not_grow_as_rows_times_classes(given, solver, little_memory):
    X, y = clusters(20000, 300)
    model = SGClassifier(alpha=1e-4, max_iter=2, **given).fit(X[:3000], y[:3000])
    tracemalloc.start()
    model.fit(X, y).score(X, y)
    assert isinstance(model.solver_, solver)
    model.set_params(early_stopping=False).partial_fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20000 * 300 * 8 / 4


def test_nor_does_that_of_the_search_for_alpha(little_memory, monkeypatch):
    monkeypatch.setattr(choosing, "MAX_MATRIX", 0)  # A Hessian has its own limit, which is above this test's.
    monkeypatch.setattr(summed, "_SCORES_PER_CHUNK", 2**17)
    X, y = make(n=20000, d=3)[0], np.arange(20000) % 300  # On noise, the search is short.
    SGClassifier().fit(X[:3000], y[:3000])
    tracemalloc.start()
    model = SGClassifier().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20000 * 300 * 8 / 3 and len(model.path_["alpha"]) > 1
