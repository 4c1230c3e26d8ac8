"""The GPU gives what the CPU gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sksg import SGClassifier, SGRegressor, solvers
from sksg.backends.base.costs import Costs
from sksg.core import sampler
from sksg.solvers.newton import reuse
from tests.reference import parameters
from tests.samples import NAMES, TASKS, estimator, make, outputs, short_budget, skip_unless_able
from tests.solvers.test_default import excess

LAYOUTS = [np.asarray, sparse.csr_array]
DENSITY = np.array([1, 0.97, 0.5, 0.1, 0, 0.3])
GENERAL = [name for name in NAMES if not solvers.registry.BY_NAME[name].row_by_row]
SOLVERS = [
    *GENERAL,
    solvers.SGD(momentum=0.8, nesterov=True),
    solvers.SAGA(replace=True),
    solvers.SARAH(plus=True, gamma=0.5),
    solvers.SVRG(option="II", anchor_size=20),
    solvers.Dynamic(rule="norm_test"),
]
pytestmark = short_budget


def data(task, n=70):
    X, y = make(task, n=n, density=DENSITY)
    return (
        X * [50, 0.01, 1, 3, 1, 1] + [1e7, 0, 0, 0, 0, 0],
        y,
        np.random.default_rng(0).integers(0, 4, n) ** 3,
    )


def same(to_device, task, X, y, weights=None, tolerance=1e-7, **given):
    shared = {"max_iter": 3, "tol": None} | given
    here = estimator(task, **shared).fit(X, y, sample_weight=weights)
    there = estimator(task, **shared).fit(to_device(X), y, sample_weight=weights)
    assert np.abs(parameters(here)).max() > 0
    assert_allclose(parameters(there), parameters(here), rtol=tolerance, atol=1e-10)
    for key in ("objective", "passes", "step"):
        assert_allclose(there.history_[key], here.history_[key], rtol=tolerance)
    return here, there


def batch(solver, size=8):
    return (
        {"batch_size": size}
        if (solvers.registry.BY_NAME[solver] if isinstance(solver, str) else solver).takes_batches
        else {}
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("task", "penalty"),
    [("binary", "l2"), ("multiclass", "elasticnet"), ("multiclass", "l2"), ("multioutput", "l1")],
)
@pytest.mark.parametrize("solver", [solver for solver in SOLVERS if solver != "newton"], ids=str)
def test_iterates(solver, task, penalty, layout, to_device):
    skip_unless_able(solver, penalty != "l2")
    X, y, weights = data(task)
    same(to_device, task, layout(X), y, weights, solver=solver, penalty=penalty, alpha=0.02, **batch(solver))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", [1, 40])
@pytest.mark.parametrize(
    "given",
    [
        {"eta0": 0.02, "average": 100},
        {"eta0": 0.02, "fit_intercept": False, "shuffle": False, "penalty": "l1", "alpha": 0.005},
        {"eta0": 0.02, "standardize": False, "solver": "saga"},
        {"eta0": 0.02, "solver": "adagrad", "average": True, "alpha": 0.1},
        {"learning_rate": "armijo", "alpha": 0.1},
        {"learning_rate": "invscaling", "early_stopping": True, "class_weight": "balanced"},
    ],
    ids=str,
)
def test_options(given, size, layout, to_device):
    X, y = make("multiclass", n=90, d=70, density=0.2)
    same(to_device, "multiclass", layout(X.astype(np.float32)), y, batch_size=size, **given)


@pytest.mark.parametrize("eta0", [0.1, 1e3])
def test_a_large_batch_spreads_its_line_search(eta0, to_device):
    X, y = make("multiclass", n=2500)
    same(to_device, "multiclass", X, y, batch_size=1100, learning_rate="armijo", eta0=eta0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("d", [3, 17, 300])
def test_rows_of_any_length_in_large_batches(d, layout, to_device):
    X, y = make(n=500, d=d, density=0.6)
    same(to_device, "binary", layout(X), y, batch_size=210, eta0=0.1, solver="saga")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n", [70, 1500])
@pytest.mark.parametrize(
    ("task", "given"),
    [
        ("binary", {}),
        ("binary", {"loss": "hinge", "solver": "newton"}),
        ("multiclass", {"penalty": "l1"}),
        ("multiclass", {"cv": 3}),
        ("regression", {"penalty": "elasticnet"}),
        ("regression", {"loss": "quantile", "solver": "newton"}),
    ],
    ids=str,
)
def test_the_same_strength_is_chosen(task, given, n, layout, to_device):
    X, y, weights = data(task, n)
    here = estimator(task, **given).fit(layout(X), y, sample_weight=weights)
    there = estimator(task, **given).fit(to_device(layout(X)), to_device(y), sample_weight=to_device(weights))
    assert there.alpha_ == here.alpha_ and there.converged_
    assert_allclose(there.path_["loss"].min(), here.path_["loss"].min(), rtol=1e-2)


@pytest.mark.parametrize(
    ("task", "loss"),
    [
        *(("multiclass", loss) for loss in SGClassifier._losses),
        *(("regression", loss) for loss in SGRegressor._losses),
    ],
)
def test_losses(task, loss, to_device):
    X, y, weights = data(task)
    y = np.abs(y)
    same(to_device, task, X, y, weights, loss=loss, eta0=0.01, batch_size=8)
    if loss not in ("perceptron", "sigmoid_squared"):
        model = estimator(task, loss=loss, epsilon=0.3).fit(to_device(X), y)
        assert model.converged_ and excess(model, X, y) < (
            1e-3 if loss in ("hinge", "quantile", "epsilon_insensitive") else 1e-6
        )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("task", TASKS[:3])
@pytest.mark.parametrize("form", ["whole", "drawn", "products"])
def test_the_default_fit(form, task, penalty, standardize, layout, to_device, monkeypatch):
    X, y, weights = data(task, n=150)
    if form == "drawn":
        monkeypatch.setattr(Costs, "takes_all", lambda *_: False)
        monkeypatch.setattr(Costs, "draws", lambda *_: 10)
    monkeypatch.setattr(reuse, "MAX_MATRIX", 0 if form == "products" else reuse.MAX_MATRIX)
    model = estimator(task, penalty=penalty, alpha=1e-3, standardize=standardize)
    model.fit(to_device(layout(X)), to_device(y), sample_weight=to_device(weights))
    assert model.converged_ and excess(model, X, y, weights) < 1e-6


@pytest.mark.parametrize(
    ("layout", "dtype"), [(np.asarray, np.float64), (sparse.csr_array, np.float64), (np.asarray, np.float32)]
)
@pytest.mark.parametrize("solver", [name for name in GENERAL if name != "newton"])
def test_networks(solver, layout, dtype, to_device):
    X, y, weights = data("multiclass")
    X, given = (
        layout(X.astype(dtype)),
        {"hidden_layer_sizes": (5, 4), "max_iter": 2, "tol": None, **batch(solver)},
    )
    given["activation"] = "relu" if solver == "adam" else "tanh" if layout is np.asarray else "logistic"
    here, there = (
        estimator(solver=solver, **given).fit(each, y, sample_weight=weights) for each in (X, to_device(X))
    )
    scores = there.decision_function(to_device(X)).get()
    assert_allclose(scores, here.decision_function(X), atol=1e-6 if dtype is np.float64 else 1e-2)


@pytest.mark.parametrize("solver", ["saga", "svrg"])
def test_long_shuffles_are_made_on_the_device(solver, to_device, monkeypatch):
    monkeypatch.setattr(sampler, "_LONG", 10)
    X, y, weights = data("binary")
    same(to_device, "binary", X, y, weights, solver=solver, batch_size=8)


@pytest.mark.parametrize("solver", GENERAL)
def test_streams(solver, to_device):
    X, y, _ = data("multiclass", n=120)
    here, there = (SGClassifier(solver=solver, random_state=0, **batch(solver)) for _ in range(2))
    for k, rows in enumerate(np.split(np.arange(120), 3)):
        chunk = LAYOUTS[k % 2](X[rows])
        here.partial_fit(chunk, y[rows], classes=range(3))
        there.partial_fit(to_device(chunk), to_device(y[rows]), classes=to_device(np.arange(3)))
    assert_allclose(
        there.decision_function(X),
        here.decision_function(X),
        atol=1e-2 if solver in ("newton", "iretr") else 1e-6,
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("task", "loss"),
    [
        ("binary", "log_loss"),
        ("multiclass", "log_loss"),
        ("multiclass", "sigmoid_squared"),
        ("multiclass", "modified_huber"),
        ("multioutput", "poisson"),
    ],
)
def test_predictions_stay_on_the_device(task, loss, dtype, layout, to_device):
    X, y = make(task, density=0.5)
    X, y = layout(X.astype(dtype)), np.abs(y) * 7
    model = estimator(task, loss=loss).fit(X, y)
    for method in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        if hasattr(model, method):
            assert_allclose(getattr(model, method)(to_device(X)).get(), getattr(model, method)(X), atol=1e-12)
    assert model.score(to_device(X), to_device(y)) == pytest.approx(model.score(X, y))


def test_text_labels_come_back_as_numpy(to_device):
    X, y = make()
    model = SGClassifier().fit(to_device((4 * X).astype(np.int16)), np.array(["no", "yes"])[y])
    assert_array_equal(model.predict(to_device(X)), model.predict(X))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_redundant_columns_without_a_penalty(task, standardize, layout, to_device):
    X, y = make(task, n=150)
    more = np.column_stack([X, np.full(150, 0.7), X[:, 0], np.zeros(150)])
    model = estimator(task, penalty=None, standardize=standardize).fit(to_device(layout(more)), y)
    assert model.converged_ and not parameters(model)[[6, 8]].any()
    assert_allclose(outputs(model, more), outputs(estimator(task, penalty=None).fit(X, y), X), atol=1e-5)
