"""The device's passes and Hessians give what the CPU's kernels give, in float32 too."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksg import SGRegressor
from sksg.backends.choice import choose
from tests.backends.test_arrays import CASES, LAYOUTS, assert_agrees_with_kernels, use_small_blocks
from tests.samples import estimator, make, outputs
from tests.solvers.test_default import excess


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("task", "loss"), CASES)
def test_passes_and_hessians_agree(to_device, task, loss, weighted, layout, monkeypatch):
    use_small_blocks(monkeypatch)
    gpu = choose("cupy", None)
    assert_agrees_with_kernels(gpu.linear, task, loss, weighted, True, layout=layout, adopt=gpu.adopt)


@pytest.fixture
def single(monkeypatch):
    """Treat small float32 input as large input is."""
    monkeypatch.setattr("sksg.backends.arrays.matrices._LEAST_SINGLE", 0)
    monkeypatch.setattr("sksg.backends.cuda.linear._LEAST_SAMPLE", 0)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("offset", [50, 1.7e9])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_float32_products_reach_the_optimum(task, offset, standardize, layout, single, to_device):
    X, y = make(task, n=6100 if layout is np.asarray else 300)
    X[:, 0] = offset + X[:, 0] * max(1, offset / 1e5)
    X = X.astype(np.float32)
    model = estimator(task, alpha=1e-4, standardize=standardize, tol=1e-10).fit(to_device(layout(X)), y)
    assert model.converged_ and excess(model, X, y) < 1e-8
    assert_allclose(outputs(model, to_device(layout(X))).get(), outputs(model, X), atol=1e-4)


@pytest.mark.parametrize(("size_of_X", "size_of_y"), [(1e30, 1), (1e-30, 1), (1, 1e60), (1e-30, 1e60)])
@pytest.mark.parametrize("standardize", [True, False])
def test_numbers_beyond_the_range_of_float32(size_of_X, size_of_y, standardize, single, to_device):
    X, y = make("regression")
    X, y = (X * size_of_X).astype(np.float32), y * size_of_y
    here, there = (
        SGRegressor(penalty=None, standardize=standardize).fit(each, y) for each in (X, to_device(X))
    )
    assert_allclose(there.predict(to_device(X)).get(), here.predict(X), atol=1e-4 * size_of_y)


def timestamps(task):
    X, y = make(task, n=2000)
    X[:, 0] = 1.7e9 + 3600 * X[:, 0]
    return X.astype(np.float32), y


def test_float32_gives_way_where_no_shift_can_stop_terms_from_cancelling(single, to_device):
    X, y = timestamps("regression")
    X = np.c_[X, np.ones(len(X), np.float32)]
    here, there = (SGRegressor(penalty=None, fit_intercept=False).fit(each, y) for each in (X, to_device(X)))
    assert there.score(X, y) == pytest.approx(here.score(X, y), abs=1e-5)


def test_a_missing_time_stored_as_zero_spoils_neither_fit_nor_predictions(single, to_device):
    X, y = timestamps("binary")
    clean, X[0, 0], y[0] = estimator().fit(X, y), 0, 0
    y = y if clean.coef_[0, 0] > 0 else np.append(1, y[1:])
    model = estimator().fit(to_device(X), y)
    assert model.score(X, y) > clean.score(X, y) - 0.01
    assert_allclose(outputs(model, to_device(X)).get()[1:], outputs(model, X)[1:], atol=1e-5)
