"""The estimators inside scikit-learn's searches, callbacks and meta-estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor, StackingClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    cross_validate,
    validation_curve,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sksg import SGClassifier, SGRegressor, schedules, solvers
from tests.reference import parameters
from tests.samples import make, short_budget

STEPS = [1e-7, 0.01]
GRID = [
    {"eta0": STEPS, "learning_rate": ["constant", "invscaling", schedules.Exponential()]},
    {"solver": ["saga", "adagrad"], "eta0": STEPS},
    {"solver": [solvers.Adam()], "solver__beta_1": [0.5, 0.9], "eta0": STEPS},
]


@pytest.mark.parametrize(
    "search",
    [
        lambda model: GridSearchCV(model, GRID, cv=2),
        lambda model: RandomizedSearchCV(model, GRID, n_iter=8, cv=2, random_state=0),
        lambda model: HalvingGridSearchCV(model, GRID, resource="max_iter", max_resources=18, cv=2),
    ],
)
def test_searches_find_the_useful_step(search):
    X, y = make("regression", n=400)
    found = search(SGRegressor(max_iter=10, tol=None, random_state=0)).fit(X, y)
    assert (
        found.best_params_["eta0"] == 0.01
        and found.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.05
    )


def test_validation_curve():
    X, y = make("regression", n=400)
    _, scores = validation_curve(
        SGRegressor(max_iter=5, tol=None), X, y, param_name="eta0", param_range=STEPS
    )
    assert scores[0].max() < 0.1 and scores[1].min() > 0.3


def test_a_diverging_candidate_stops_at_once_and_the_search_goes_on(capsys):
    X, y = make("regression", n=400)
    with pytest.raises(ValueError, match="diverged"):
        SGRegressor(eta0=10, verbose=1).fit(X, y)
    assert capsys.readouterr().out.count("\n") <= 1
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="non-finite"):
        search = GridSearchCV(SGRegressor(max_iter=5, tol=None), {"eta0": [10, 0.01]}).fit(X, y)
    assert search.best_params_ == {"eta0": 0.01}


@pytest.mark.parametrize("hidden", [(), (4,)])
def test_a_monitor_scores_each_epochs_model(hidden):
    (X, y), monitor = make(), ScoringMonitor(scoring_train="neg_log_loss")
    given = {"hidden_layer_sizes": hidden, "eta0": 0.01, "tol": None, "random_state": 0}
    model = SGClassifier(hidden_layer_sizes=(2,), max_iter=1, tol=None).fit(X[:, :2], y)
    model.set_params(max_iter=3, **given).set_callbacks(monitor).fit(X, y, sample_weight=2.0)
    expected = [
        -log_loss(y, SGClassifier(max_iter=k, **given).fit(X, y).predict_proba(X)) for k in (1, 2, 3, 3)
    ]
    assert_allclose(
        sorted(row["neg_log_loss"] for row in monitor.get_logs(select="most_recent").train_scores),
        sorted(expected),
    )
    assert model.n_iter_ == 3 and not hasattr(model, "_callback_fit_ctx")


def test_a_monitor_gets_the_weights_and_the_validation_set():
    (X, y), weights = make(), np.arange(60) % 3
    monitor = ScoringMonitor(scoring_train="neg_log_loss")
    model = SGClassifier().set_callbacks(monitor).fit(X, y, sample_weight=weights)
    last = monitor.get_logs(select="most_recent").train_scores[0]["neg_log_loss"]
    assert last == pytest.approx(-log_loss(y, model.predict_proba(X), sample_weight=weights))
    with config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val="neg_log_loss")
        model.set_callbacks(monitor).fit(X[:40], y[:40], X_val=X[40:], y_val=y[40:])
    last = monitor.get_logs(select="most_recent").val_scores[0]["neg_log_loss"]
    assert last == pytest.approx(-log_loss(y[40:], model.predict_proba(X[40:])))


def test_a_callback_may_stop_the_fit_or_fail_it():
    class Stopper(FitCallback):
        def __init__(self, ask):
            self.ask = ask

        def on_fit_task_end(self, estimator, context):
            return context.task_id == 1 and self.ask()

    X, y = make()
    model = SGClassifier(solver="saga").set_callbacks(Stopper(lambda: True)).fit(X, y)
    before = parameters(model)
    assert model.n_iter_ == 2 and not model.converged_
    with pytest.raises(ZeroDivisionError):
        model.set_callbacks(Stopper(lambda: 1 / 0)).fit(X, 1 - y)
    assert_array_equal(parameters(model), before)


def test_progress_is_shown_only_when_asked_for(capfd):
    pytest.importorskip("rich")
    X, y = make()
    SGClassifier().fit(X, y).partial_fit(X, y)
    assert capfd.readouterr() == ("", "")
    GridSearchCV(SGClassifier(), {"alpha": [0.1]}, cv=2).set_callbacks(
        ProgressBar(max_propagation_depth=None)
    ).fit(X, y)
    assert "SGClassifier" in capfd.readouterr().out


def test_weights_are_routed():
    (X, y), weights = make(), np.arange(60) % 3
    with config_context(enable_metadata_routing=True):
        model = SGClassifier().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        found = cross_validate(
            make_pipeline(model),
            X,
            y,
            params={"sample_weight": weights},
            return_estimator=True,
            return_indices=True,
        )
    rows = found["indices"]["train"][0]
    expected = SGClassifier().fit(X[rows], y[rows], sample_weight=weights[rows])
    assert_allclose(parameters(found["estimator"][0][-1]), parameters(expected))


def test_column_transformer():
    table = pd.DataFrame({"town": list("abc") * 20, "area": np.arange(60) * 1e4})
    y = table.area / 1e3 + 500 * (table.town == "b")
    columns = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    assert make_pipeline(columns, SGRegressor()).fit(table, y).score(table, y) > 0.9999


def test_one_versus_rest_is_scikit_learns():
    X, y = make("multiclass")
    pair = SGClassifier(alpha=1 / 60, standardize=False), LogisticRegression(tol=1e-10)
    assert_allclose(*(OneVsRestClassifier(each).fit(X, y).predict_proba(X) for each in pair), atol=1e-6)


def test_calibration_and_stacking():
    X, y = make(n=600)
    best = log_loss(y, SGClassifier().fit(X, y).predict_proba(X))
    stack = StackingClassifier([("hinge", SGClassifier("hinge")), ("log", SGClassifier())], SGClassifier())
    for model in (CalibratedClassifierCV(SGClassifier("hinge")), stack):
        assert log_loss(y, model.fit(X, y).predict_proba(X)) < best + 0.01


@short_budget
def test_bagging_is_that_of_least_squares():
    X, y = make("regression")
    pair = SGRegressor(penalty=None), LinearRegression()
    assert_allclose(
        *(BaggingRegressor(each, random_state=0).fit(X, y).predict(X) for each in pair), atol=1e-6
    )


def test_feature_selection_drops_the_useless_features():
    X, y = make("multioutput", n=2000)
    for selector in (
        SelectFromModel(SGRegressor(penalty="l1", alpha=0.05)),
        RFE(SGRegressor(), n_features_to_select=4),
    ):
        assert_array_equal(selector.fit(X, y).get_support(), [1, 1, 1, 1, 0, 0])
