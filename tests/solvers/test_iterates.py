"""With a given step, each method is the published one, step for step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor

from sksg import SGClassifier, SGRegressor, solvers
from sksg.backends.cpu.rows import threads
from sksg.core.sampler import Sampler
from tests import reference
from tests.reference import Objective, parameters
from tests.samples import PENALTIES, TASKS, estimator, make, short_budget

METHODS = [
    solvers.GD(),
    solvers.SGD(),
    solvers.SGD(momentum=0.6),
    solvers.SGD(momentum=0.6, nesterov=True),
    solvers.AdaGrad(),
    solvers.Adam(beta_1=0.8, beta_2=0.99),
    solvers.SAGA(),
    solvers.SVRG(),
    solvers.SVRG(inner_steps=11, anchor_size=10),
    solvers.SARAH(restart="last"),
    solvers.SARAH(plus=True, gamma=0.7),
    solvers.Dynamic(tau=1.3),
    solvers.Dynamic(rule="norm_test", theta=2.0),
]
STEP, ALPHA, EPOCHS = 0.03, 0.05, 3


def setting(task, solver, size=1, penalty="l2", **more):
    """Return a model, data, and the objective for the reference."""
    X, y = make(task, n=38, d=11, density=0.6)
    weights = np.random.default_rng(1).uniform(0.2, 2, len(X))
    shared = {"eta0": STEP, "alpha": ALPHA, "max_iter": EPOCHS, "tol": None, "shuffle": False} | more
    batch = size if solver.takes_batches else "auto"
    model = estimator(task, solver=solver, penalty=penalty, batch_size=batch, standardize=False, **shared)
    return model, X, y, Objective(X, y, model.loss, model.alpha, PENALTIES[penalty], weights)


def iterates(f, solver, size, step=lambda t: STEP, **more):
    defaults = vars(type(solver)())
    options = {name: value for name, value in vars(solver).items() if value != defaults[name]}
    return list(getattr(reference, type(solver).__name__.lower())(f, step, size, EPOCHS, **options | more))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize("solver", METHODS, ids=repr)
def test_dense_iterates(solver, size, penalty, task):
    model, X, y, f = setting(task, solver, size, penalty)
    model.fit(X, y, sample_weight=f.weights)
    assert_allclose(parameters(model), iterates(f, solver, size)[-1], atol=1e-11)


@short_budget
@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("average", [False, 50])
@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize("alpha", [ALPHA, 20, 1 / STEP])
def test_sparse_sgd_iterates(task, average, size, alpha):
    """The larger penalties wear the common scale factor down, to zero at last."""
    model, X, y, f = setting(task, solvers.SGD(), size, average=average, alpha=alpha)
    model.fit(sparse.csr_array(X), y, sample_weight=f.weights)
    path = np.array(iterates(f, solvers.SGD(), size))
    seen = np.cumsum([len(rows) for rows in reference.batches(f.n, size, EPOCHS)])
    assert_allclose(
        parameters(model), path[seen >= average].mean(axis=0) if average else path[-1], atol=1e-10
    )


@pytest.mark.parametrize("solver", [METHODS[2], METHODS[5], METHODS[9]], ids=repr)
def test_methods_with_dense_state_are_exact_on_sparse_rows(solver):
    model, X, y, f = setting("binary", solver, 5)
    model.fit(sparse.csr_array(X), y, sample_weight=f.weights)
    assert_allclose(parameters(model), iterates(f, solver, 5)[-1], atol=1e-11)


@pytest.mark.parametrize("solver", [METHODS[i] for i in (0, 1, 5, 6, 10, 11)], ids=repr)
def test_averaging_with_a_decaying_step(solver):
    model, X, y, f = setting("regression", solver, average=True, learning_rate="invscaling", power_t=0.3)
    model.fit(X, y, sample_weight=f.weights)
    path = iterates(f, solver, 1, lambda t: STEP / (t + 1) ** 0.3)
    assert_allclose(parameters(model), np.mean(path, axis=0), atol=1e-11)


def test_saga_counts_a_row_drawn_twice_once_in_its_mean():
    model, X, y, f = setting("binary", solvers.SAGA(replace=True), 19)
    model.fit(X, y, sample_weight=f.weights)
    sampler = Sampler(0)
    route = [rows for _ in range(EPOCHS) for rows in sampler.with_replacement(f.n, f.n).reshape(2, 19)]
    assert any(len(set(rows)) < 19 for rows in route)
    assert_allclose(parameters(model), iterates(f, solvers.SAGA(), 19, route=route)[-1], atol=1e-11)


@pytest.mark.parametrize(("solver", "choices"), [(solvers.SVRG(option="II"), 76), (solvers.SARAH(), 39)])
def test_restart_from_a_random_inner_iterate(solver, choices):
    model, X, y, f = setting("binary", solver)
    model.fit(X, y, sample_weight=f.weights)
    sampler = Sampler(0)
    lengths = [sampler.integer(choices) for _ in range(EPOCHS)]
    assert_allclose(parameters(model), iterates(f, type(solver)(), 1, lengths=lengths)[-1], atol=1e-11)


def test_sarah_plus_with_gamma_1_is_gd():
    model, X, y, f = setting("binary", solvers.SARAH(plus=True, gamma=1))
    model.fit(X, y, sample_weight=f.weights)
    assert_allclose(parameters(model), iterates(f, solvers.GD(), 1)[-1], atol=1e-12)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", [METHODS[i] for i in (0, 1, 5, 6, 10)], ids=repr)
def test_cutting_the_work_into_pieces_and_threads_changes_nothing(solver, layout, monkeypatch):
    model, X, y, _ = setting("binary", solver, n_jobs=2)
    whole = parameters(model.fit(layout(X), y))
    monkeypatch.setattr(threads, "_WORK_PER_PIECE", 200)
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 100)
    assert_allclose(parameters(model.fit(layout(X), y)), whole, atol=1e-13)


@pytest.mark.parametrize(
    "loss", ["hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", "huber"]
)
@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
def test_sgd_classifier_matches_scikit_learn(loss, penalty):
    X, y = make("binary" if loss == "log_loss" else "multiclass")
    shared = {"penalty": penalty, "alpha": 0.01, "eta0": 0.02, "max_iter": 4, "tol": None, "shuffle": False}
    ours = SGClassifier(loss, learning_rate="constant", standardize=False, **shared).fit(X, y)
    theirs = SGDClassifier(loss, learning_rate="constant", **shared).fit(X, y)
    assert_allclose(parameters(ours), parameters(theirs), atol=1e-7)


@pytest.mark.parametrize("loss", ["squared_error", "epsilon_insensitive", "squared_epsilon_insensitive"])
def test_sgd_regressor_matches_scikit_learn(loss):
    X, y = make("regression")
    shared = {"learning_rate": "invscaling", "eta0": 0.02, "max_iter": 4, "tol": None, "shuffle": False}
    ours = SGRegressor(loss, standardize=False, **shared).fit(X, y)
    assert_allclose(parameters(ours), parameters(SGDRegressor(loss, **shared).fit(X, y)), atol=1e-7)
