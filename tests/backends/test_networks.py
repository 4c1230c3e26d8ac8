"""Networks, against finite differences and scikit-learn's."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_diabetes, load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from sksg import SGClassifier, SGRegressor, solvers
from sksg.backends.arrays.network import sweeper
from sksg.backends.cpu.network import CpuNetwork
from tests.samples import NAMES, TASKS, estimator, make, outputs, short_budget, stream

GENERAL = [name for name in NAMES if solvers.registry.BY_NAME[name].takes_networks]
LAYOUTS = [np.asarray, sparse.csr_array]
ACTIVATIONS = ["relu", "tanh", "logistic"]
DENSITY = np.array([1, 0.95, 0.5, 0.1, 0, 0.3])
pytestmark = short_budget


def flat(model):
    return np.concatenate([part.ravel() for part in model.coefs_ + model.intercepts_])


def problem_of(model, *data, **weights):
    """Return the problem that a fit builds, and its start."""
    found = []

    class Spy(solvers.Solver):
        def epochs(self, problem, run):
            found.extend([problem, run.x.copy()])
            yield solvers.Epoch(0.0, 0.0, 1)

    model.set_params(solver=Spy(), eta0=1.0, tol=None).fit(*data, **weights)
    return found


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("task", "loss"),
    [
        ("binary", "log_loss"),
        ("multiclass", "log_loss"),
        ("multiclass", "sigmoid_squared"),
        ("multioutput", "poisson"),
        ("regression", "huber"),
    ],
)
def test_derivatives(task, loss, activation, layout, monkeypatch):
    monkeypatch.setattr(CpuNetwork, "device", CpuNetwork.device._replace(block=(1, 32)))
    (X, y), rng = make(task, n=80, density=DENSITY), np.random.default_rng(0)
    model = estimator(
        task, loss=loss, hidden_layer_sizes=(5, 4), activation=activation, alpha=0.1, epsilon=1.0
    )
    problem, x = problem_of(
        model, layout(X * 3 + [9, 0, 0, 0, 0, 0]), np.abs(y), sample_weight=rng.integers(0, 3, 80)
    )
    move, rows = 1e-6 * rng.standard_normal(len(x)), np.arange(0, problem.n_rows, 2)
    for sample in (None, rows):
        (high, up), (low, down) = (problem.value_and_gradient(x + sign * move, sample) for sign in (1, -1))
        assert problem.value_and_gradient(x, sample)[1] @ move == pytest.approx((high - low) / 2, rel=1e-6)
        assert_allclose(problem.hessian(x, sample)(move), (up - down) / 2, atol=1e-13)
    each = [problem.loss_and_gradient(x, np.array([i]))[1] for i in rows]
    assert problem.loss_gradient_and_variance(x, rows)[2] == pytest.approx(np.var(each, axis=0, ddof=1).sum())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("task", TASKS)
def test_sgd_matches_scikit_learn(task, activation, momentum, layout):
    X, y = make(task, density=0.6)
    shared = {"hidden_layer_sizes": (7, 5), "activation": activation, "batch_size": 10, "shuffle": False}
    kind = MLPClassifier if task in TASKS[:2] else MLPRegressor
    theirs = kind(
        solver="sgd",
        learning_rate_init=0.05,
        momentum=momentum,
        alpha=0.1,
        max_iter=1,
        random_state=0,
        **shared,
    ).fit(X, y)
    start = [[part.copy() for part in parts] for parts in (theirs.coefs_, theirs.intercepts_)]
    theirs.set_params(warm_start=True, max_iter=3).fit(X, y)
    solver = solvers.SGD(momentum=momentum, nesterov=True)
    ours = estimator(
        task, solver=solver, eta0=0.05, alpha=0.1 / 10, standardize=False, max_iter=3, tol=None, **shared
    )
    assert_allclose(flat(ours.fit(layout(X), y, *start)), flat(theirs), atol=1e-12)
    assert_allclose(ours.predict(layout(X)), theirs.predict(X), atol=1e-12)


@parametrize_with_checks(
    [kind(hidden_layer_sizes=(16,), max_iter=30) for kind in (SGClassifier, SGRegressor)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{layout}_data": "is stochastic" for layout in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("solver", GENERAL)
def test_every_solver_learns_xor(solver):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    for seed in range(3):
        assert (
            SGClassifier(hidden_layer_sizes=(16,), solver=solver, random_state=seed).fit(X, y).score(X, y)
            == 1
        )


@pytest.mark.parametrize("solver", GENERAL)
def test_every_solver_learns_digits(solver):
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = SGClassifier(hidden_layer_sizes=(32,), solver=solver, random_state=0).fit(X.astype(np.float32), y)
    assert model.score(X_test, y_test) > 0.94


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("loss", SGRegressor._losses)
def test_every_loss_learns_a_curve_in_any_units(loss, activation):
    X = np.random.default_rng(0).uniform(-2, 2, (400, 2))
    X, y = X * [1e-5, 1e4] + [0, 1e9], 1e6 * (1 + X[:, 0] ** 2)
    model = SGRegressor(loss, hidden_layer_sizes=16, activation=activation, max_iter=150, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("solver", GENERAL)
def test_forms_of_data_and_warm_starts_agree(solver):
    X, y = make("multiclass", density=DENSITY)
    X, given = (4 * X).round(), {"hidden_layer_sizes": (6,), "solver": solver, "tol": None}
    given |= {"batch_size": 16} if solvers.registry.BY_NAME[solver].takes_batches else {}
    # An automatic first radius overshoots here, and a fit that ends there has its move halved.
    given |= {"eta0": 1.0} if solver == "iretr" else {}
    whole = estimator(**given, max_iter=3).fit(X, y)
    for other in (sparse.csr_array(X), X.astype(np.int8)):
        assert_allclose(flat(estimator(**given, max_iter=3).fit(other, y)), flat(whole), atol=1e-7)
    assert_allclose(flat(estimator(**given, max_iter=3).fit(X.astype(np.float32), y)), flat(whole), atol=0.05)
    warm = estimator(**given, max_iter=1, warm_start=True)
    assert_allclose(flat(warm.fit(X, y).fit(X, y).fit(X, y)), flat(whole), atol=1e-7)


def test_saga_and_svrg_with_one_batch_are_gradient_descent():
    X, y = make()
    given = {"hidden_layer_sizes": (5,), "eta0": 0.3, "tol": None}
    expected = flat(estimator(solver="gd", max_iter=4, **given).fit(X, y))
    for solver, epochs in (("saga", 4), ("svrg", 2), (solvers.SARAH(inner_steps=4, restart="last"), 1)):
        assert_allclose(
            flat(estimator(solver=solver, batch_size=60, max_iter=epochs, **given).fit(X, y)), expected
        )


@pytest.mark.parametrize("solver", ["saga", "svrg"])
def test_variance_reduction_reaches_a_stationary_point(solver):
    X, y = make(n=61)
    given = {"hidden_layer_sizes": (3,), "activation": "tanh", "alpha": 0.03, "standardize": False}
    model = estimator(solver=solver, eta0=0.3, batch_size=8, max_iter=600, tol=None, **given).fit(X, y)
    assert np.abs(problem_of(estimator(**given), X, y)[0].value_and_gradient(flat(model))[1]).max() < 1e-6


def test_l1_gives_zeros_and_no_intercept_none():
    X, y = make("regression", n=500)
    model = SGRegressor(
        hidden_layer_sizes=(8,), solver="sgd", penalty="l1", alpha=0.01, fit_intercept=False, random_state=0
    )
    assert model.fit(X, y).score(X, y) > 0.7 and np.mean(model.coefs_[0] == 0) > 0.2
    assert not np.concatenate(model.intercepts_).any()


@pytest.mark.parametrize("size", [1, 40])
def test_a_raw_stream(size):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = SGRegressor(hidden_layer_sizes=(16,), random_state=0)
    for _ in range(3 if size == 1 else 10):
        stream(model, X, y, size)
    twin = pickle.loads(pickle.dumps(model))
    assert model.score(X, y) > 0.45
    assert_array_equal(flat(twin.partial_fit(X, y)), flat(model.partial_fit(X, y)))


@pytest.mark.parametrize("assigned", [False, True])
def test_new_statistics_change_no_prediction(assigned):
    X, y = make("regression", n=1000)
    model = SGRegressor(hidden_layer_sizes=(8,), max_iter=10, random_state=0).fit(X, y)
    before, weights = model.predict(X), (model.coefs_, model.intercepts_)
    if assigned:
        model = SGRegressor(hidden_layer_sizes=(8,))
        model.coefs_, model.intercepts_ = weights
    for chunk in ((X[:1], y[:1]), (X[1:30], y[1:30]), (100 * X[:1], [300]), (X, y)):
        assert_allclose(model.set_params(eta0=1e-13).partial_fit(*chunk).predict(X), before, atol=1e-6)


def test_a_wild_target_does_not_wreck_a_fit():
    X, y = make("regression", n=1000)
    model = SGRegressor(hidden_layer_sizes=(8,), random_state=0).fit(X, y)
    before = model.score(X, y)
    assert model.partial_fit(X[:1], [1e4]).score(X, y) > before - 0.1
    assert model.partial_fit(X, y).score(X, y) > before - 0.1


def test_a_stream_refines_a_fit_and_grows():
    X, y = make("multiclass", n=3000)
    model = SGClassifier(hidden_layer_sizes=(8,), random_state=0).fit(X[y != 1][:300], y[y != 1][:300])
    before = model.predict(X)
    assert np.mean(model.partial_fit(X[:1], y[:1], classes=[0, 1, 2]).predict(X) == before) > 0.95
    assert stream(model, X, y, 100).score(X, y) > SGClassifier().fit(X, y).score(X, y) - 0.04


def test_early_stopping_keeps_the_best_and_averaging_the_mean():
    (X, y), (X_val, y_val) = make("regression", n=200), make("regression", n=200)
    y_val = y_val + np.random.default_rng(1).standard_normal(200)
    given = {"hidden_layer_sizes": (32,), "random_state": 0, "standardize": False}
    model = SGRegressor(early_stopping=True, **given).fit(X, y, X_val=X_val, y_val=y_val)
    assert np.mean((model.predict(X_val) - y_val) ** 2) / 2 == pytest.approx(
        model.history_["validation_loss"].min()
    )
    given |= {"eta0": 0.01, "batch_size": 200, "tol": None}
    steps = [flat(SGRegressor(max_iter=k, **given).fit(X, y)) for k in (2, 3)]
    assert_allclose(flat(SGRegressor(max_iter=3, average=400, **given).fit(X, y)), np.mean(steps, axis=0))


def test_a_refit_may_change_the_form_and_assigned_weights_take_effect():
    X, y = make()
    model = (
        SGClassifier(max_iter=5)
        .partial_fit(X, y, classes=[0, 1])
        .set_params(hidden_layer_sizes=(3,))
        .fit(X, y)
    )
    assert not hasattr(model, "coef_") and [part.shape for part in model.coefs_] == [(6, 3), (3, 1)]
    model.coefs_[1][:], model.intercepts_[1] = 0, np.array([5.0])
    assert_allclose(outputs(model.set_params(eta0=1e-9).partial_fit(X, y), X), 5, atol=1e-6)
    assert not hasattr(model.set_params(hidden_layer_sizes=(), eta0="auto").fit(X, y), "coefs_")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"solver": "newton"}, "Newton cannot use hidden_layer_sizes.*'adam'"),
        ({"solver": "saga", "batch_size": 1}, r"0\.0 GiB.*batch_size"),
        ({"hidden_layer_sizes": (4, 0)}, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": "wide"}, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": (5,)}, "has changed"),
        ({"hidden_layer_sizes": (10**6, 10**6), "warm_start": False}, "parameters"),
        ({"hidden_layer_sizes": ()}, "has changed"),
        ({"activation": "tanh"}, "has changed"),
        ({"activation": "gelu"}, "activation"),
        ({"solver": "sgd", "eta0": 1e6}, "eta0"),
    ],
    ids=str,
)
def test_refusals_keep_the_model(given, message, monkeypatch):
    monkeypatch.setattr(sweeper, "MAX_TABLE", 1000)
    X, y = make("regression")
    model = SGRegressor(hidden_layer_sizes=(4,), max_iter=5, warm_start=True).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**given).fit(X, y)
    assert_array_equal(model.predict(X), before)


def test_memory_does_not_grow_with_rows_times_units():
    X, y = make(n=50_000)
    model = SGClassifier(hidden_layer_sizes=(256,), solver="gd", max_iter=1, tol=None)
    model.fit(X[:50], y[:50]).predict(X[:50])
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 256 * 8 / 5
