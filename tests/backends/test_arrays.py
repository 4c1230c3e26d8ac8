"""Array code gives what the kernels give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sksg import SGClassifier
from sksg.backends import ARRAYS, NUMBA, Objective
from sksg.backends.arrays.large import BlockLinear
from sksg.backends.arrays.matrices import Csr, Dense, Library
from sksg.core.dataset import Dataset
from sksg.core.penalty import Penalty
from sksg.core.scaling import Scaler
from sksg.formulas.losses import LOSSES
from tests.samples import make

LAYOUTS = [np.asarray, np.asfortranarray, sparse.csr_array]
CASES = [
    ("binary", "log_loss"),
    ("multiclass", "log_loss"),
    ("multiclass", "squared_hinge"),
    ("multioutput", "huber"),
]


def answers(linear, task, loss, weighted, standardize, layout=np.asarray, adopt=lambda X: X):
    """Return what a class of linear problem says to every question that needs no sweep."""
    (X, y), rng, outputs = (
        make(task, density=0.95),
        np.random.default_rng(1),
        {"binary": 1, "multiclass": 3}.get(task, 2),
    )
    X[:, :2] += [20, 1e3]
    X = adopt(layout(X))
    targets = np.reshape(2.0 * y - 1 if outputs == 1 else 1.0 * y, (len(y), -1))
    dataset = Dataset(X, targets, 1.0 * rng.integers(0, 3, len(y)) if weighted else None).reweighted()
    moments = linear.device.column_moments(X, dataset.weights, dataset.members)
    settings = LOSSES[loss].for_outputs(outputs), np.ones(outputs), Penalty(0, 0.1), True
    problem = linear(
        dataset, Objective(outputs, *settings, Scaler(moments).features if standardize else None)
    )
    (x, v), rows = rng.normal(size=(2, problem.n_parameters)) / 10, np.array([5, 3, 3, 8])
    curvature = problem.curvature()
    here, there = curvature.at(x), curvature.at(x + v)
    curvature.measure(here, 0.5)
    shifted = curvature.shifted(v).ravel()
    return [
        *moments,
        *problem.loss_gradient_and_variance(x, rows),
        problem.hessian(x, rows)(v),
        problem.table(x).mean,
        problem.smoothness(),
        problem.row_smoothness(),
        problem.baseline(),
        here.gradient,
        curvature.along(here, there, 0.3),
        curvature.product(v),
        shifted @ curvature.matrix() @ shifted,
        *curvature.diagonal(),
    ]


def assert_agrees_with_kernels(linear, *case, layout=np.asarray, adopt=lambda X: X):
    packed = np.asarray if layout is np.asfortranarray else layout
    found, expected = answers(linear, *case, layout, adopt), answers(NUMBA.linear, *case, packed)
    for pair in zip(found, expected, strict=True):
        assert_allclose(*pair, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("task", "loss"), CASES)
def test_passes_and_hessians_agree(task, loss, weighted, standardize, monkeypatch):
    monkeypatch.setattr("sksg.backends.cpu.passes.moments._SMALL", 0)
    assert_agrees_with_kernels(ARRAYS.linear, task, loss, weighted, standardize)


def _gather(X, rows, transform, out):
    stored = X.fetch(rows)
    values = stored.toarray() if sparse.issparse(stored) else stored
    origin, factor, squared = transform
    values = (values - (origin if len(origin) else 0)) * (factor if len(factor) else 1)
    out[:, : X.shape[1]] = values ** (1 + squared)


def _csr(X):
    return sparse.csr_array((X.data, X.indices, X.indptr), X.shape)


def as_numpy_matrix(X):
    library = Library(np, np.asarray, np.matmul, _csr, _gather)
    if sparse.issparse(X):
        return Csr(library, X.shape, X.data, X.indices, X.indptr)
    return Dense(library, X.shape, X)


class NumpyBlocks(BlockLinear):
    device = ARRAYS.device._replace(
        column_moments=lambda X, *rest: NUMBA.device.column_moments(X.fetch(np.arange(X.shape[0])), *rest)
    )


def use_small_blocks(monkeypatch):
    monkeypatch.setattr("sksg.backends.arrays.blockwise._LEAST_COPIED", 100)
    monkeypatch.setattr("sksg.backends.arrays.blockwise._MOST_SCORES", 100)
    monkeypatch.setattr("sksg.backends.arrays.large._GRAM_CHUNK", 200)
    monkeypatch.setattr("sksg.backends.arrays.matrices._ROWS_PER_SUM", 8)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("weighted", "standardize"), [(False, False), (False, True), (True, True)])
@pytest.mark.parametrize(("task", "loss"), CASES)
@pytest.mark.parametrize("small", [False, True])
def test_blocks_of_rows_agree(small, task, loss, weighted, standardize, layout, monkeypatch):
    if small:
        use_small_blocks(monkeypatch)
    case = task, loss, weighted, standardize
    assert_agrees_with_kernels(NumpyBlocks, *case, layout=layout, adopt=as_numpy_matrix)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_row_has_the_same_probabilities_alone_and_among_many(task, layout):
    X, y = make(task, n=12000, density=0.4)
    model = SGClassifier().fit(X[:100], y[:100])
    many = model.predict_proba(layout(X))
    for i in range(20):
        assert_allclose(model.predict_proba(layout(X[i : i + 1])), many[i : i + 1], rtol=1e-12)


def test_a_sparse_row_may_have_spare_storage():
    X, y = make()
    model, row = SGClassifier().fit(X, y), sparse.csr_array(X[:1])
    row.indptr[1] = 2
    assert_allclose(model.decision_function(row), X[0, :2] @ model.coef_[0, :2] + model.intercept_)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_extreme_probabilities_raise_no_floating_point_error(task):
    X, y = make(task)
    model = SGClassifier().fit(X, y)
    with np.errstate(all="raise"):
        assert_allclose(model.predict_proba(1e4 * X).max(axis=1), 1)
