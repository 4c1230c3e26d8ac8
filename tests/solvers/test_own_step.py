"""The methods that choose their own step follow their references, and say what they cannot do."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sksg import SGClassifier, SGRegressor, solvers
from tests import reference_steps
from tests.reference import Objective, parameters
from tests.samples import TASKS, estimator, make, short_budget

TRUST_REGIONS = ["storm", "sirtr", "iretr"]
PUBLISHED = {"alpha": 0.05, "tol": None, "shuffle": False, "standardize": False}
pytestmark = short_budget


def weighted(task, n):
    X, y = make(task, n=n, d=11, density=0.3)
    loss = estimator(task).loss
    return X, y, Objective(X, y, loss, 0.05, weights=np.random.default_rng(1).uniform(0.2, 2, n))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize(
    ("given", "method", "options"),
    [
        ({"solver": solvers.TRish(gamma_1=2, gamma_2=1, pilot=False)}, "trish", {"gamma_1": 2, "gamma_2": 1}),
        ({"solver": solvers.TRish(pilot_step=0.01)}, "trish", {"pilot_step": 0.01}),
        ({"solver": "aprox", "eta0": 5.0}, "aprox", {}),
        ({"learning_rate": "armijo", "eta0": 5.0}, "armijo", {}),
    ],
    ids=str,
)
def test_step_lengths(given, method, options, size, task, layout):
    X, y, f = weighted(task, 38)
    model = estimator(task, batch_size=size, max_iter=3, **{"eta0": 0.1} | PUBLISHED | given)
    model.fit(layout(X), y, sample_weight=f.weights)
    *_, expected = getattr(reference_steps, method)(f, model.eta0, size, 3, **options)
    assert_allclose(parameters(model), expected, atol=1e-9)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "solver",
    [solvers.STORM(rows_per_iteration=20), solvers.SIRTR(), solvers.IRETR(min_hessian_size=1)],
    ids=str,
)
def test_trust_region_iterates(solver, task, layout):
    X, y, f = weighted(task, 400)

    def hessian(x, rows):
        return lambda v: (f.gradient(x + 1e-5 * v, rows) - f.gradient(x - 1e-5 * v, rows)) / 2e-5

    epochs = 80 if isinstance(solver, solvers.SIRTR) else 35
    model = estimator(task, solver=solver, max_iter=epochs, **PUBLISHED).fit(
        layout(X), y, sample_weight=f.weights
    )
    if isinstance(solver, solvers.STORM):
        path = reference_steps.storm(f, 20)
    else:
        path = reference_steps.sirtr(f, hessian=hessian if isinstance(solver, solvers.IRETR) else None)
    path = [f.zeros(), *islice(path, len(model.history_["radius"]))]
    assert_allclose(parameters(model), path[-1], atol=1e-6)
    assert_array_equal(model.history_["accepted"], np.diff(path, axis=0).any(axis=(1, 2)))
    assert model.history_["sample_size"][0] < model.history_["sample_size"][-1] == 400


@pytest.mark.parametrize("solver", TRUST_REGIONS)
def test_the_budget_is_in_passes_and_eta0_is_the_first_radius(solver):
    model = SGClassifier(solver=solver, eta0=0.25, max_iter=12, tol=None, random_state=0).fit(*make(n=3000))
    assert model.n_iter_ == 12
    assert model.history_["passes"][-2] < 12 <= model.history_["passes"][-1]
    assert model.history_["radius"][0] == model.eta0_ == 0.25


@pytest.mark.parametrize("solver", TRUST_REGIONS)
def test_a_warm_start_on_other_data_reaches_its_optimum(solver):
    model = SGRegressor(solver=solver, warm_start=True, alpha=0.05, standardize=False, random_state=0)
    model.set_params(tol=None).fit(*make("regression"))
    X, y = make("regression", seed=1)
    model.set_params(tol="auto").fit(X, 3 * y)
    assert Objective(X, 3 * y, "squared_error", 0.05).gap(model) < 1.5e-3


@pytest.mark.parametrize("solver", [solvers.SIRTR(stall_tol=1e-3), solvers.STORM(gradient_tol=1e-2)], ids=str)
def test_published_stopping_rules(solver):
    X, y = make(n=2000)
    model = SGClassifier(solver=solver, tol=None, standardize=False, random_state=0).fit(X, y)
    assert model.n_iter_ < 100
    assert 1e-7 < Objective(X, y).gap(model) < 0.05


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *(({"solver": name, "penalty": "l1"}, "L1 penalty.*'saga'") for name in TRUST_REGIONS),
        *(({"solver": name, "loss": "hinge"}, "hinge.*'sgd'") for name in TRUST_REGIONS),
        ({"solver": "sirtr", "learning_rate": "invscaling"}, "learning_rate.*'sgd'"),
        ({"solver": "storm", "batch_size": 8}, "batch_size.*'trish'"),
        ({"solver": "aprox", "loss": "perceptron"}, "perceptron.*'sgd'"),
        ({"solver": "adam", "learning_rate": "armijo"}, "Armijo.*'gd'"),
        ({"solver": solvers.SGD(momentum=0.5), "learning_rate": "armijo"}, "momentum"),
        ({"solver": solvers.TRish(gamma_2=5)}, "gamma_2"),
    ],
    ids=str,
)
def test_refusals(given, message):
    with pytest.raises(ValueError, match=message):
        SGClassifier(**given).fit(*make())
