"""The `cv` parameter, against loops over scikit-learn's estimators."""

import dask.array as da
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit, check_cv, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sksg import SGClassifier, SGRegressor
from tests.reference import standard_gap, standardized
from tests.samples import estimator, make

ROWS = np.arange(60)
SPLITS = {
    "number": 4,
    "list": [(ROWS[:40], ROWS[40:]), (list(ROWS[15:]), list(ROWS[:15]))],
    "masks": [(ROWS < 40, ROWS >= 40)],
    "bootstrap": [(ROWS * 7 % 40 // 2 * 2, ROWS[40:])],
    "time": TimeSeriesSplit(2),
    "shuffled": KFold(3, shuffle=True, random_state=0),
}


def cross_validated_loss(model, X, y, weights, alpha):
    """In the standard units of all the rows."""
    Z, labelled, total, weight = standardized(X, weights)[0], isinstance(model, SGClassifier), 0, 0
    y = y if labelled else standardized(y[:, None], weights)[0][:, 0]
    for training, held_out in check_cv(model.cv, y, classifier=labelled).split(X, y):
        own, others = weights[training], weights[held_out]
        if labelled:
            peer = LogisticRegression(alpha=alpha * own.sum(), solver="newton-cholesky").fit(
                Z[training], y[training], own
            )
            total += log_loss(
                y[held_out], peer.predict_proba(Z[held_out]), sample_weight=others, normalize=False
            )
        else:
            peer = Lasso(alpha, tol=1e-8) if model.penalty == "l1" else Ridge(alpha * own.sum())
            errors = peer.fit(Z[training], y[training], own).predict(Z[held_out]) - y[held_out]
            total += others @ errors**2 / 2
        weight += others.sum()
    return total / weight


@pytest.mark.parametrize("name", SPLITS)
@pytest.mark.parametrize(
    ("task", "penalty", "layout"),
    [
        ("regression", "l2", np.asarray),
        ("regression", "l1", np.asarray),
        ("multiclass", "l2", sparse.csr_array),
    ],
)
def test_the_path_holds_the_cross_validated_losses(name, task, penalty, layout):
    (X, y), weights = make(task), np.random.default_rng(0).uniform(0.5, 2, 60)
    model = estimator(task, cv=SPLITS[name], penalty=penalty).fit(layout(X), y, sample_weight=weights)
    firm = model.path_["alpha"] > 1e-4  # With less, separable rows leave the optimum to the tolerance.
    expected = [cross_validated_loss(model, X, y, weights, alpha) for alpha in model.path_["alpha"][firm]]
    assert_allclose(model.path_["loss"][firm], expected, rtol=0.02)
    least = min(cross_validated_loss(model, X, y, weights, alpha) for alpha in np.geomspace(1e-4, 1, 9))
    assert cross_validated_loss(model, X, y, weights, model.alpha_) < 1.01 * least
    assert standard_gap(model, X, y, weights) < 2e-6


def near_copies():
    """Noise, in groups of rows that are nearly alike. Only a split by group shows that it is noise."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(20), 5)
    return (
        rng.normal(size=(20, 30))[groups] + rng.normal(size=(100, 30)) / 100,
        rng.normal(size=20)[groups],
        groups,
    )


def test_groups_keep_copies_from_being_held_out():
    X, y, groups = near_copies()
    assert (
        SGRegressor(cv=GroupKFold(4)).fit(X, y, groups=groups).alpha_ > 100 * SGRegressor().fit(X, y).alpha_
    )


def test_groups_are_routed_to_a_splitter_that_needs_them():
    X, y, groups = near_copies()
    model = SGRegressor(cv=GroupKFold(4))
    alpha = sklearn.clone(model).fit(X, y, groups=groups).alpha_
    with sklearn.config_context(enable_metadata_routing=True):
        assert make_pipeline(FunctionTransformer(), model).fit(X, y, groups=groups)[-1].alpha_ == alpha
        nested = cross_validate(
            model, X, y, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
        )
        search = GridSearchCV(SGRegressor(), {"penalty": ["l2"]}, cv=GroupKFold(2)).fit(X, y, groups=groups)
    for fit, (rows, _) in zip(nested["estimator"], GroupKFold(2).split(X, y, groups), strict=True):
        assert_allclose(fit.path_["loss"], model.fit(X[rows], y[rows], groups=groups[rows]).path_["loss"])
    assert search.best_estimator_.alpha_ == SGRegressor().fit(X, y).alpha_


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *(({"cv": cv}, "cv must be") for cv in (1, 0, 2.5, "auto", True)),
        ({"cv": 61}, "cannot split these 60 rows"),
        ({"cv": [(ROWS, ROWS + 1)]}, "cannot split these 60 rows"),
        ({"cv": [ROWS]}, "cannot split these 60 rows"),
        ({"cv": GroupKFold()}, "groups"),
        ({"cv": []}, "no split"),
        ({"cv": [(ROWS, [])]}, "no split"),
        *(
            ({"cv": 3} | other, "does not search")
            for other in (
                {"alpha": 0.1},
                {"penalty": None},
                {"standardize": False},
                {"tol": None},
                {"solver": "saga"},
                {"early_stopping": True},
                {"hidden_layer_sizes": (3,)},
            )
        ),
    ],
)
def test_a_cv_that_cannot_be_honoured_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        SGRegressor(**given).fit(*make("regression"))


def test_calls_that_cannot_honour_it():
    X, y = make("regression")
    with pytest.raises(ValueError, match="partial_fit cannot"):
        SGRegressor(cv=3).partial_fit(X, y)
    with pytest.raises(ValueError, match="Dask"):
        SGRegressor(cv=3).fit(da.from_array(X), y)
    with pytest.raises(ValueError, match="groups is for a cv"):
        SGRegressor().fit(X, y, groups=ROWS)
    with pytest.raises(ValueError, match="groups has 59"):
        SGRegressor(cv=GroupKFold()).fit(X, y, groups=ROWS[1:])


def test_a_stream_goes_on_from_a_cross_validated_fit():
    X, y = make("regression")
    model = SGRegressor(cv=3).fit(X, y)
    alpha = model.alpha_
    assert model.partial_fit(X, y).alpha_ == pytest.approx(alpha / 2, rel=0.15)


def test_a_class_that_a_split_has_not_seen_does_not_decide():
    X, y = make("binary")
    y[-1] = 2
    model = SGClassifier(cv=TimeSeriesSplit(2)).fit(X, y)
    assert model.score(X, y) > 0.8 and np.isfinite(model.path_["loss"]).all()


def test_separable_rows_do_not_draw_it_to_no_penalty():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(80, 150))
    y = (X[:, :30] @ rng.normal(size=(30, 3)) + 3 * rng.normal(size=(80, 3))).argmax(axis=1)
    assert SGClassifier("hinge", cv=5).fit(X, y).path_["alpha"].min() > 1e-8


def test_rows_without_weight_take_no_part():
    X, y = make("regression")
    splits, weights = [(ROWS[:30], ROWS[30:])], 1.0 * (ROWS < 50)
    weighted = SGRegressor(cv=splits).fit(X, y + 100 * (ROWS >= 50), sample_weight=weights)
    expected = SGRegressor(cv=[(ROWS[:30], ROWS[30:50])]).fit(X[:50], y[:50])
    assert_allclose(weighted.path_["loss"], expected.path_["loss"])
