import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier, SGDRegressor

from sksg import SGClassifier, SGRegressor
from tests.reference import Objective, parameters
from tests.samples import TASKS, estimator, make, outputs, short_budget


@pytest.mark.parametrize(("ours", "theirs"), [(SGClassifier, SGDClassifier), (SGRegressor, SGDRegressor)])
@short_budget
def test_scikit_learn_programs_run(ours, theirs):
    X, y = make("multiclass", n=200)
    model, peer = ours(**theirs(random_state=0).get_params()).fit(X, y), theirs(random_state=0).fit(X, y)
    assert model.score(X, y) > peer.score(X, y) - 0.03
    for name in vars(peer):
        if name.endswith("_") and not name.startswith("_"):
            assert np.shape(getattr(model, name)) == np.shape(getattr(peer, name))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}])
def test_probabilities_and_class_weights_match_logistic_regression(task, class_weight):
    X, y = make(task, n=200)
    weights = np.random.default_rng(0).uniform(0.5, 2, 200)
    ours = SGClassifier(penalty=None, class_weight=class_weight, tol=1e-13).fit(X, y, sample_weight=weights)
    peer = LogisticRegression(alpha=0, class_weight=class_weight, tol=1e-12).fit(X, y, sample_weight=weights)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-5)
    assert_allclose(ours.predict_log_proba(X), peer.predict_log_proba(X), atol=1e-4)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize(
    ("loss", "peer_loss"), [("modified_huber", "modified_huber"), ("sigmoid_squared", "log_loss")]
)
def test_one_vs_rest_probabilities_match_scikit_learn(task, loss, peer_loss):
    X, y = make(task)
    ours, peer = SGClassifier(loss, alpha=0.01).fit(X, y), SGDClassifier(peer_loss).fit(X, y)
    peer.coef_, peer.intercept_ = ours.coef_, ours.intercept_
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-12)
    assert_allclose(np.exp(ours.predict_log_proba(X)), peer.predict_proba(X), atol=1e-12)
    assert not hasattr(SGClassifier("hinge"), "predict_proba")


def test_several_targets_match_ridge():
    X, y = make("multioutput")
    ours = SGRegressor(alpha=0.1, standardize=False, tol=1e-14).fit(X, y)
    assert_allclose(parameters(ours), parameters(Ridge(alpha=6).fit(X, y)), atol=1e-6)
    assert SGRegressor().fit(X, y[:, :1]).predict(X).shape == (60,)


@pytest.mark.parametrize("task", TASKS)
def test_initial_values_are_in_the_users_units(task):
    X, y = make(task)
    good = estimator(task).fit(5 * X + 3, y)
    coef, intercept = good.coef_.copy(), good.intercept_.copy()
    still = estimator(task, eta0=1e-14, max_iter=1, tol=None).fit(5 * X + 3, y, coef, intercept)
    assert_allclose(parameters(still), parameters(good), atol=1e-10)
    assert_array_equal(coef, good.coef_)


@pytest.mark.parametrize("task", TASKS)
def test_sparsify_and_densify(task):
    X, y = make(task)
    model = estimator(task, penalty="l1", alpha=0.05).fit(X, y)
    coef, expected = model.coef_, outputs(model, X)
    assert sparse.issparse(model.sparsify().coef_)
    assert_allclose(outputs(model, sparse.csr_array(X)), expected, atol=1e-12)
    assert_array_equal(model.densify().coef_, coef, strict=True)


def test_a_warm_start_follows_new_data_and_settings():
    X, y = make(n=200)
    model = SGClassifier(solver="saga", alpha=1, warm_start=True, standardize=False, random_state=0).fit(X, y)
    X, y = make(n=200, seed=1)
    assert Objective(X, y, alpha=0.01).gap(model.set_params(alpha=0.01).fit(X, y)) < 1.5e-6
    with pytest.raises(ValueError, match="features"):
        model.fit(X[:, 1:], y)


def test_set_params_alone_changes_no_prediction():
    X, y = make("regression")
    model = SGRegressor().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="non-negative"):
        model.set_params(loss="poisson").fit(X, y)
    assert_allclose(model.predict(X), before)


def test_assigned_coefficients_start_a_stream():
    X, y = make()
    model = SGClassifier(eta0=1e-12)
    model.coef_, model.intercept_ = np.ones((1, 6)), np.zeros(1)
    assert_allclose(model.partial_fit(X, y, classes={0, 1}).coef_, 1)
    assert model.n_features_in_ == 6


def test_a_warm_fit_starts_from_the_same_predictions():
    X, y = make("regression")
    model = SGRegressor(warm_start=True).fit(X, y)
    before = model.coef_
    X[0, 2] *= 1000
    assert_allclose(model.set_params(eta0=1e-16, max_iter=1, tol=None).fit(X, y).coef_, before, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_warm_early_stopping_never_trains_on_its_validation_rows():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((200, 150)), rng.integers(2, size=200)
    model = SGClassifier(early_stopping=True, warm_start=True, validation_fraction=0.3, max_iter=20)
    assert min(model.fit(X, y).history_["validation_loss"].min() for _ in range(6)) > 0.55


def test_only_the_ratios_of_weights_matter():
    X, y = make("regression")
    huge = SGRegressor().fit(1e4 * X, y, sample_weight=np.full(len(y), 1e303))
    assert_allclose(huge.coef_, SGRegressor().fit(1e4 * X, y).coef_, rtol=1e-6)


@pytest.mark.parametrize(
    ("interface", "kind"), [("spmatrix", sparse.csr_matrix), ("sparray", sparse.csr_array)]
)
def test_sparsify_follows_the_sparse_interface(interface, kind):
    X, y = make("regression")
    with config_context(sparse_interface=interface):
        model = SGRegressor().fit(X, y).sparsify()
    assert type(model.coef_) is type(pickle.loads(pickle.dumps(model)).coef_) is kind
    assert_allclose(model.predict(X), SGRegressor().fit(X, y).predict(X))


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("name", "shape"),
    [("coef_", (5,)), ("coef_", (4, 6)), ("coef_", (6, 1)), ("coef_", ()), ("intercept_", (4,))],
)
def test_coefficients_of_the_wrong_shape_are_refused(name, shape, task, first):
    X, y = make(task)
    model = estimator(task).fit(X, y)
    setattr(getattr(model, first)(X, y), name, np.ones(shape))
    for call in (lambda: model.predict(X), lambda: model.predict(X[:1]), lambda: model.partial_fit(X, y)):
        with pytest.raises(ValueError, match=f"{name} has shape"):
            call()


@pytest.mark.parametrize("given", [{}, {"solver": "adam"}, {"hidden_layer_sizes": (8,)}], ids=str)
def test_a_stream_goes_on_after_early_stopping(given):
    X, y = make(n=400)
    model = estimator(early_stopping=True, **given).fit(X[:300], y[:300])
    twin = pickle.loads(pickle.dumps(model)).set_params(early_stopping=False)
    assert model.partial_fit(X[300:], y[300:]).t_ == twin.t_ + 100
    assert_array_equal(outputs(model, X), outputs(twin.partial_fit(X[300:], y[300:]), X))


@pytest.mark.parametrize("seed", range(4))
def test_early_stopping_trains_on_the_only_row_of_a_class(seed):
    X, y = make(n=200)
    X[0, -1], y[0] = 30, 2
    model = SGClassifier(early_stopping=True, validation_fraction=0.7, random_state=seed).fit(X, y)
    assert model.predict(X[:1]) == 2


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_network_keeps_its_number_of_outputs(task):
    X, y = make(task)
    model = estimator(task, hidden_layer_sizes=(3,), max_iter=1, tol=None).fit(X, y)
    model.coefs_[-1], model.intercepts_[-1] = np.ones((3, 2)), np.ones(2)
    with pytest.raises(ValueError, match="2 outputs"):
        model.predict(X)


def test_an_assigned_softmax_over_two_classes_predicts():
    model = SGClassifier()
    model.coef_, model.intercept_, model.classes_ = np.eye(2), np.zeros(2), np.array(["a", "b"])
    assert model.predict([[1, 0], [0, 1]]).tolist() == ["a", "b"]
