import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LinearRegression

from sksg import SGClassifier, SGRegressor
from sksg.backends.cpu.passes.moments import column_moments
from sksg.core.scaling import Scaler
from tests.reference import standardized
from tests.samples import estimator, make, outputs, plane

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
    shared = {"alpha": 1e-3, "eta0": 0.05, "max_iter": 3, "tol": None, "batch_size": batch_size}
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


def test_feature_scales_are_the_reference_s():
    X, y = awkward(0), make(n=200)[1]
    assert_allclose(SGClassifier().fit(X, y).feature_scales_, standardized(X)[2], rtol=1e-6)
    assert_allclose(SGClassifier(standardize=False).fit(*make()).feature_scales_, 1)
    assert not hasattr(SGClassifier(), "feature_scales_")


def test_an_amount_with_many_zeros_is_an_amount():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, 5000) * (rng.random(5000) < 0.3)
    X, y = x[:, None], x + rng.normal(size=len(x))
    assert SGRegressor(alpha=1e-3).fit(X, y).score(X, y) > LinearRegression().fit(X, y).score(X, y) - 1e-4


@pytest.mark.parametrize("zeros", [100, 333, 900])
def test_a_few_more_zeros_change_the_model_little(zeros):
    rng, X, _ = plane()
    amounts, slopes = rng.lognormal(size=len(X)), []
    for count in (zeros - 1, zeros + 1):
        X[:, 0] = amounts * (np.arange(len(X)) >= count)
        slopes.append(SGRegressor(penalty="l1", alpha=0.05).fit(X, X @ [2, -1]).coef_)
    assert_allclose(*slopes, rtol=0.01)


@pytest.mark.parametrize("share", [1, 0.3])
@pytest.mark.parametrize("gross", [1e3, 1e5, 1e8])
def test_one_gross_value_does_not_hide_its_column(share, gross):
    rng, X, _ = plane()
    X[:, 0] *= rng.random(len(X)) < share
    y = X @ [4, -1] + rng.normal(size=len(X)) / 2 > 0
    clean = SGClassifier().fit(X, y).score(X, y)
    X[np.argmax(y & (X[:, 0] > 0)), 0] = gross
    assert SGClassifier().fit(X, y).score(X, y) > clean - 0.01


def test_the_scale_moves_to_the_bulk_s_without_a_cliff():
    _, X, y = plane()
    scales = []
    for gross in np.geomspace(10, 1e5, 50):
        X[0, 0] = gross
        scales.append(SGClassifier(alpha=1.0).fit(X, y > 10).feature_scales_[0])
    assert np.abs(np.diff(np.log(scales))).max() < 0.2  # The gross value grows by 0.19 a time.
    assert scales[-1] == pytest.approx(X[1:, 0].std(), rel=0.1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("call", "given"),
    [("fit", {}), ("fit", {"penalty": None}), ("partial_fit", {}), ("partial_fit", {"solver": "sgd"})],
)
def test_a_column_that_varies_by_rounding_is_constant(dtype, call, given):
    rng, X, y = plane()
    last_bit = np.where(rng.random(len(X)) < 0.5, dtype(0.1), np.nextafter(dtype(0.1), dtype(1)))
    column = np.diff(np.arange(len(X) + 1) * 0.1) if dtype is np.float64 else last_bit
    model = getattr(SGRegressor(random_state=0, **given), call)(np.c_[X, column].astype(dtype), y)
    assert model.predict([[0, 0, 0.2]]) == pytest.approx(10, abs=0.2)


def word_counts():
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 0.7, (300, 1)) * 2 / np.arange(5, 405)
    counts = rng.poisson(3 * rates)
    return counts[:, counts.any(axis=0)], rng.integers(2, size=len(counts))


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csr_array.toarray])
def test_tf_idf_shares_one_scale_beside_numeric_columns(layout):
    counts, y = word_counts()
    numbers = np.random.default_rng(1).normal(size=(len(y), 2)) * [0.01, 1e3]
    X = sparse.csr_array(sparse.hstack([numbers, TfidfTransformer().fit_transform(counts)]))
    scales = SGClassifier(alpha=0.01).fit(layout(X), y).feature_scales_
    rare = np.append([False, False], (counts > 0).mean(axis=0) < 0.1)
    assert_allclose(scales[:2], numbers.std(axis=0))
    assert_allclose(scales[rare], scales[-1])
    assert_allclose(SGClassifier(alpha=0.01).fit(layout(7 * X), y).feature_scales_, 7 * scales)


def test_so_does_tf_idf_under_the_l1_norm():
    counts, y = word_counts()
    scales = (
        SGClassifier(alpha=0.01).fit(TfidfTransformer(norm="l1").fit_transform(counts), y).feature_scales_
    )
    assert len(np.unique(scales[(counts > 0).mean(axis=0) < 0.1])) == 1


def test_raw_counts_keep_their_own_scales():
    counts, y = word_counts()
    assert_allclose(SGClassifier(alpha=0.01).fit(counts, y).feature_scales_, standardized(counts)[2])
