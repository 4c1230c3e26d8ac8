"""Robust losses take their scale, `epsilon` and tolerance from the bulk of the targets."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import QuantileRegressor

from sksg import SGRegressor
from tests.samples import plane

ROBUST = ["huber", "quantile", "epsilon_insensitive"]


@pytest.mark.parametrize("loss", ROBUST)
@pytest.mark.parametrize("gross", [1e3, 1e7, -1e12, 1e37])
@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_gross_targets_leave_the_slopes(loss, gross, solver):
    _, X, y = plane()
    y[:20] = gross
    model = SGRegressor(loss, solver=solver, random_state=0).fit(X, y)
    assert model.converged_
    assert_allclose([*model.coef_, model.intercept_[0]], [2, -1, 10], atol=0.1)


@pytest.mark.parametrize("loss", ROBUST)
@pytest.mark.parametrize(
    ("gross", "block"), [(slice(None, None, 50), 500), (slice(90), 200), (slice(-1, None), 333)]
)
def test_gross_targets_in_blocks(loss, gross, block):
    _, X, y = plane()
    y[gross] = 1e12
    model = SGRegressor(loss).fit(da.from_array(X, chunks=(block, 2)), y)
    assert_allclose(model.coef_, [2, -1], atol=0.1)


@pytest.mark.parametrize("loss", ROBUST)
def test_a_third_of_the_targets_may_be_gross(loss):
    _, X, y = plane()
    y[::3] = 1e6
    assert_allclose(SGRegressor(loss).fit(X, y).coef_, [2, -1], atol=0.2)


@pytest.mark.parametrize("loss", ROBUST)
def test_cauchy_noise(loss):
    rng, X, _ = plane()
    assert_allclose(
        SGRegressor(loss).fit(X, X @ [2, -1] + rng.standard_cauchy(len(X))).coef_, [2, -1], atol=0.15
    )


def test_a_gross_target_that_a_gross_feature_explains_is_fitted():
    _, X, y = plane()
    X[0], y[0] = [1e9, 0], 2e9
    assert_allclose(SGRegressor("huber").fit(X, y).coef_, [2, -1], atol=0.1)


def test_a_wide_epsilon_makes_huber_least_squares_whatever_the_targets():
    _, X, y = plane()
    y[:20] = 1e9
    model = SGRegressor("huber", epsilon=1e10, penalty=None).fit(X, y)
    assert_allclose(model.coef_, np.linalg.lstsq(np.c_[X, np.ones(len(X))], y)[0][:2], rtol=1e-4)


@pytest.mark.parametrize("level", [0.02, 0.1, 0.5, 0.9])
@pytest.mark.parametrize("sign", [1, -1])
def test_quantiles_of_skewed_amounts_cover_as_a_linear_programme_does(level, sign):
    rng, X, _ = plane()
    y = sign * np.exp(X[:, 0] + 2.5 * rng.normal(size=len(X)))
    found, exact = (
        np.mean(y < model.fit(X, y).predict(X))
        for model in (SGRegressor("quantile", quantile=level), QuantileRegressor(quantile=level, alpha=0))
    )
    assert found == pytest.approx(exact, abs=0.012)


def test_a_quantile_at_which_most_targets_tie():
    rng, X, y = plane()
    y *= rng.random(len(y)) < 0.3
    model = SGRegressor("quantile", quantile=0.2).fit(X, y)
    assert model.converged_
    assert_allclose(model.predict(X), 0, atol=0.01)
