"""Problems without a penalty whose optimum is not unique, or does not exist."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from sksg import SGClassifier, SGRegressor
from sksg.solvers.newton import reuse
from tests.reference import Objective, parameters
from tests.samples import NAMES, estimator, make
from tests.solvers.test_default import KINKED, SMOOTH

REDUNDANT = {
    "ones": lambda X: np.ones(len(X)),
    "constants": lambda X: np.tile([0.1, -3e7], (len(X), 1)),
    "constant but for rounding": lambda X: np.where(X[:, 0] > 0, 0.1 + 0.2, 0.3),
    "duplicates": lambda X: X[:, :2],
    "zeros": lambda X: np.zeros(len(X)),
}

pytestmark = pytest.mark.usefixtures("either_backend")


def data(case, n):
    loss, classes = case
    X, y = make({0: "regression", 2: "binary"}.get(classes, "multiclass"), n=n)
    return X, np.random.default_rng(0).poisson(np.exp(y / 3)) * 1.0 if loss == "poisson" else y


def check_redundant(case, X, y, extra, layout=np.asarray, **given):
    """The objective must be that without the columns, and a constant column's weight zero."""
    kind, more = SGClassifier if case[1] else SGRegressor, np.column_stack([X, extra])
    model = kind(case[0], epsilon=0.3, **given).fit(layout(more), y)
    plain = kind(case[0], epsilon=0.3, penalty=None).fit(X, y)
    parameter = 0.5 if case[0] == "quantile" else 0.3
    found, least = (
        Objective(Z, y, case[0], 0.0, parameter=parameter).value(parameters(each))
        for Z, each in ((more, model), (X, plain))
    )
    assert model.converged_ and found <= least * (1.001 if case in KINKED else 1 + 1e-6)
    assert not parameters(model)[:-1][np.ptp(more, axis=0) < 1e-9].any()
    assert np.abs(parameters(model)).max() < 10 * np.abs(parameters(plain)).max()


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("columns", REDUNDANT)
@pytest.mark.parametrize("case", SMOOTH + KINKED, ids=str)
def test_redundant_columns(case, columns, standardize, layout):
    X, y = data(case, 400)
    check_redundant(case, X, y, REDUNDANT[columns](X), layout, penalty=None, standardize=standardize)


@pytest.mark.parametrize("limit", [0, 200, reuse.MAX_MATRIX], ids=["diagonal", "blocks", "matrix"])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("case", [SMOOTH[0], SMOOTH[3], SMOOTH[5], KINKED[3]], ids=str)
def test_all_of_them_on_many_rows(case, standardize, limit, monkeypatch):
    monkeypatch.setattr(reuse, "MAX_MATRIX", limit)
    X, y = data(case, 30000)
    X[:, -1] = np.arange(len(X)) % 9000 != 5  # Constant in any small sample.
    extra = np.column_stack([make_columns(X) for make_columns in REDUNDANT.values()])
    check_redundant(case, X, y, extra, alpha=0, standardize=standardize)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("solver", [name for name in NAMES if name != "trish"])
def test_no_solver_warns_of_a_constant_column(solver, standardize):
    X, y = make("regression", n=400)
    X = np.column_stack([X, np.ones(400)])
    model = SGRegressor(solver=solver, penalty=None, standardize=standardize, random_state=0).fit(X, y)
    assert model.converged_
    assert_allclose(model.coef_[:-1], np.linalg.lstsq(X, y)[0][:-1], atol=0.05)


def test_a_warm_start_moves_a_constants_weight_to_the_intercept():
    X, y = make("regression")
    X = np.column_stack([X, np.full(60, 2.0)])
    model = SGRegressor(penalty=None, standardize=False).fit(X, y, coef_init=np.ones(7))
    *slopes, level = np.linalg.lstsq(X, y)[0]
    assert_allclose(parameters(model)[:, 0], [*slopes, 0, 2 * level], atol=1e-9)


def separable(kind, n):
    X, y = make("multiclass" if kind == "three classes" else "binary", n=n)
    if kind == "a level of one class":
        X[:, -1] = np.arange(n) < n // 50
        y[: n // 50] = 1
    else:
        y = X[:, :3].argmax(axis=1) if kind == "three classes" else X[:, 0] > 0
    return X, y


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("n", [300, 30000])
@pytest.mark.parametrize("kind", ["two classes", "three classes", "a level of one class"])
def test_separable_classes_warn_once(kind, n, standardize):
    X, y = separable(kind, n)
    with pytest.warns(ConvergenceWarning, match="classes are separable") as caught:
        model = SGClassifier(penalty=None, standardize=standardize).fit(X, y)
    assert len(caught) == 1 and caught[0].filename == __file__ and not model.converged_
    assert SGClassifier(standardize=standardize).fit(X, y).converged_


@pytest.mark.parametrize("solver", NAMES)
def test_no_solver_converges_on_separable_classes(solver):
    X, y = separable("two classes", 100)
    X[:, 0] += np.sign(X[:, 0])
    with pytest.warns(ConvergenceWarning, match="separable"):
        assert not estimator(solver=solver, alpha=0, max_iter=100).fit(X, y).converged_


def test_one_separable_class_and_a_level_without_counts():
    with pytest.warns(ConvergenceWarning, match="separable"):
        SGClassifier(penalty=None).fit(*load_iris(return_X_y=True))
    X, y = data(("poisson", 0), 300)
    X[:, -1], y[:20] = np.arange(300) < 20, 0
    with pytest.warns(ConvergenceWarning, match="y is 0"):
        SGRegressor("poisson", penalty=None).fit(X, y)


@pytest.mark.parametrize("seed", range(5))
def test_classes_that_barely_overlap_do_not_warn(seed):
    X, _ = make(n=1000, seed=seed)
    X[0] *= 1e4
    y = X[:, 0] + 0.02 * np.random.default_rng(seed).logistic(size=1000) > 0
    assert SGClassifier(penalty=None).fit(X, y).converged_


@pytest.mark.parametrize("penalty", [None, "l2"])
def test_a_column_that_is_constant_in_a_chunk_keeps_its_weight(penalty):
    X, y = make("regression", n=400)
    model = SGRegressor(solver="newton", penalty=penalty).partial_fit(X, y)
    before, X[:, 0] = model.coef_[0], 0.5
    assert model.partial_fit(X, y).coef_[0] == pytest.approx(before)
