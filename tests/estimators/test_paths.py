"""`regularization_path`, against scikit-learn's paths."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge, enet_path
from sklearn.pipeline import make_pipeline

from sksg import SGRegressor, regularization_path
from tests.samples import TASKS, estimator, make, outputs


@pytest.mark.parametrize(("penalty", "l1_ratio"), [("l1", 1.0), ("elasticnet", 0.5)])
def test_it_is_the_elastic_net_s_path(penalty, l1_ratio):
    X, y = make("regression")
    path = regularization_path(SGRegressor(penalty=penalty, l1_ratio=l1_ratio), X, y)
    Z, t = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    alphas, coefs, _ = enet_path(Z, t, l1_ratio=l1_ratio, alphas=50, tol=1e-10)
    assert_allclose(path.alphas, alphas, rtol=1e-5)
    assert_allclose(path.coefs * path.feature_scales / y.std(), coefs.T, atol=1e-4)
    assert_allclose(path.intercepts[:, 0], y.mean() - path.coefs @ X.mean(axis=0), atol=1e-4)


def test_given_strengths_and_weights_without_the_scaler():
    (X, y), weights = make("regression"), np.linspace(1, 3, 60)
    path = regularization_path(SGRegressor(standardize=False), X, y, [0.1, 0, 1], sample_weight=weights)
    assert_array_equal(path.alphas, [1, 0.1, 0])
    expected = [Ridge(alpha * weights.sum()).fit(X, y, weights).coef_ for alpha in path.alphas]
    assert_allclose(path.coefs, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("task", "given"),
    [
        *((task, {}) for task in TASKS),
        ("binary", {"loss": "hinge"}),
        ("binary", {"solver": "saga"}),
        ("binary", {"solver": "sdca"}),
        ("binary", {"fit_intercept": False, "class_weight": "balanced"}),
        ("regression", {"loss": "quantile"}),
        ("regression", {"loss": "huber"}),
    ],
)
def test_it_starts_where_l1_empties_the_model_and_matches_fits(task, given):
    X, y = make(task)
    model = estimator(task, penalty="l1", **given)
    path = regularization_path(model, X, y)
    assert not hasattr(model, "coef_") and model.alpha == "auto"
    assert not path.coefs[0].any() and path.coefs[2].any()
    model.set_params(alpha=path.alphas[15]).fit(X, y)
    assert path.coefs.shape == (50, *model.coef_.shape)
    assert_allclose(
        X @ path.coefs[15].T + path.intercepts[15],
        outputs(model, X).reshape(60, -1).squeeze(axis=1 if task == "regression" else ()),
        atol=0.2 if given.get("loss") in ("hinge", "quantile") else 0.02,
    )


def test_layouts():
    X, y = make("regression", density=0.5)
    model, alphas = SGRegressor(penalty="l1"), [0.1, 0.01]
    expected = regularization_path(model, X, y, alphas)
    named = regularization_path(model, pd.DataFrame(X, columns=list("abcdef")), y, alphas)
    assert expected.feature_names is None and list(named.feature_names) == list("abcdef")
    lazy = regularization_path(model, da.from_array(X, chunks=(30, 6)), y, alphas)
    assert_allclose(lazy.coefs, expected.coefs, atol=1e-4)
    narrow = sparse.csr_array(X)
    hashed = sparse.csr_array((narrow.data, 1000 * narrow.indices, narrow.indptr), (60, 6000))
    wide = regularization_path(model, hashed, y, alphas)
    assert_allclose(wide.coefs[:, ::1000], expected.coefs, atol=1e-4)
    assert_allclose(wide.feature_scales[::1000], expected.feature_scales)


def test_a_whole_number_counts_the_strengths():
    few, many = (regularization_path(SGRegressor(), *make("regression"), count).alphas for count in (3, None))
    assert len(few) == 3 and few[[0, -1]] == pytest.approx(many[[0, -1]])


@pytest.mark.parametrize("alphas", [[], [-1], [np.nan], [[1, 2]], "auto"])
def test_bad_strengths_are_refused(alphas):
    with pytest.raises(ValueError, match="alphas"):
        regularization_path(SGRegressor(), *make("regression"), alphas)


def test_models_without_a_path_are_refused():
    for given in ({"penalty": None}, {"hidden_layer_sizes": (3,)}, {"early_stopping": True}):
        with pytest.raises(ValueError, match="needs a linear model with a penalty"):
            regularization_path(SGRegressor(**given), *make("regression"))
    with pytest.raises(TypeError, match="last step"):
        regularization_path(make_pipeline(SGRegressor()), *make("regression"))
