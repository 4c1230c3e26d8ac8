import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from sksg import SGRegressor
from sksg.backends.cpu.passes.moments import column_moments
from sksg.core.scaling import Scaler
from tests.reference import standardized
from tests.samples import estimator, make, outputs

pytestmark = pytest.mark.usefixtures("either_backend")


def awkward(seed, n=200):
    X, _ = make(n=n, density=np.array([1, 1, 0.97, 0.6, 0.05, 0]), seed=seed)
    return X * [1e-6, 1, 1e3, -2, 1e9, 1] + [0, 1.7e9, 0, 0, 0, 0]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([np.asarray, sparse.csr_array]), st.integers(1, 199))
def test_units_follow_the_rule_whole_or_in_chunks(seed, layout, cut):
    X, weights = awkward(seed), np.random.default_rng(seed).lognormal(size=200)
    _, centre, scale = standardized(X, weights)
    whole = column_moments(layout(X), weights, None)
    first, rest = (
        column_moments(layout(X[rows]), weights[rows], None) for rows in (slice(cut), slice(cut, None))
    )
    for moments in (whole, first.merged(rest)):
        assert_allclose(Scaler(moments).features.centre, centre, rtol=1e-9)
        assert_allclose(Scaler(moments).features.factor, 1 / scale, rtol=1e-6)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("batch_size", [1, 8])
def test_steps_are_those_on_standardised_data(task, layout, batch_size):
    X, y = awkward(0), make(task, n=200)[1]
    Z = standardized(X)[0]
    shared = {"eta0": 0.05, "max_iter": 3, "tol": None, "batch_size": batch_size}
    expected = outputs(estimator(task, standardize=False, **shared).fit(Z, y), Z)
    assert_allclose(outputs(estimator(task, **shared).fit(layout(X), y), layout(X)), expected, atol=1e-5)


def test_nothing_is_centred_without_an_intercept():
    X, y = make("regression")
    X = np.column_stack([X + 2, np.full(len(X), 5.0)])
    model = SGRegressor(fit_intercept=False, penalty=None).fit(X, y + 10)
    assert model.intercept_ == 0
    assert_allclose(model.coef_, np.linalg.lstsq(X, y + 10)[0], atol=1e-3)


def test_constant_columns_and_targets():
    X, y = make("regression")
    X[:, 0], X[:, 1] = 0.1, np.where(y > 0, 0.1 + 0.2, 0.3)
    assert_allclose(SGRegressor().fit(X, y).coef_[:2], 0, atol=1e-9)
    assert_allclose(SGRegressor().fit(X, np.full(len(X), 4.2)).predict(X), 4.2)


@pytest.mark.parametrize("loss", ["huber", "epsilon_insensitive", "quantile", "poisson"])
@pytest.mark.parametrize("epsilon", ["auto", 0.3])
def test_target_units_with_epsilon(loss, epsilon):
    X, y = make("regression")
    first = SGRegressor(loss, epsilon=epsilon, max_iter=5, tol=None, random_state=0).fit(X, abs(y)).predict(X)
    second = SGRegressor(
        loss, epsilon=epsilon if epsilon == "auto" else 300, max_iter=5, tol=None, random_state=0
    )
    assert_allclose(second.fit(X, 1000 * abs(y)).predict(X) / 1000, first, atol=1e-9)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_magnitudes_past_the_limit_are_refused(size):
    X, y = make("regression")
    with pytest.raises(ValueError, match="column 0 of X"):
        SGRegressor().fit(X * size, y)
