"""What `alpha="auto"` stands for, and that it gives good models."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from sksg import SGClassifier, SGRegressor, regularization_path
from tests.reference import loss_values, standard_gap, standardized
from tests.samples import (
    NAMES,
    PENALTIES,
    TASKS,
    estimator,
    make,
    outputs,
    relative_loss,
    short_budget,
    stream,
)

ONE_EPOCH = {"max_iter": 1, "tol": None}


def closed_form(X, n_scores=1, l1_ratio=0.0):
    """As docs/estimators.md gives it."""
    variances, n = standardized(X)[0].var(axis=0), len(X)
    ridge, lasso = (
        variances.sum() * min(variances.sum(), 100) ** 0.5 / (250 * n_scores * n),
        0.05 * np.sqrt(variances.mean() / n),
    )
    return 1 / (l1_ratio / lasso + (1 - l1_ratio) / ridge)


def noisy(task, n, d, seed=0):
    """Return X and y, of which a fifth of the features explain some."""
    rng = np.random.default_rng(seed)
    weights, X = rng.normal(size=(d // 5, 3)) / np.sqrt(d // 5), rng.normal(size=(n, d))
    signal = X[:, : d // 5] @ weights
    blurred = 1.5 * signal + rng.normal(size=(n, 3))
    targets = {
        "binary": (blurred[:, 0] > 0).astype(int),
        "multiclass": blurred.argmax(axis=1),
        "regression": blurred[:, 0],
        "multioutput": blurred[:, :2],
        "counts": rng.poisson(np.exp(signal[:, 0] / 2)) * 1.0,
    }
    return X, targets[task]


def held_out_loss(model, scores, y, epsilon):
    if model.loss == "log_loss" and scores.shape[1] > 1:
        return log_loss(y, special.softmax(scores, axis=1))
    y = np.where(y[:, None] == model.classes_[-scores.shape[1] :], 1, -1) if y.dtype.kind == "i" else y
    parameter = model.quantile if model.loss == "quantile" else epsilon
    return loss_values(model.loss, scores, y.reshape(scores.shape), parameter).mean()


def regret(model, X, y, n, layout=np.asarray, weights=None):
    """Train on `n` rows. Return the loss on the others, over the least that any strength gives."""
    model.fit(layout(X[:n]), y[:n], sample_weight=weights)
    alphas = np.geomspace(1e-3, 10, 9)
    path, epsilon = regularization_path(model, X[:n], y[:n], alphas, sample_weight=weights), y[:n].std() / 10
    losses = [
        held_out_loss(model, X[n:] @ np.atleast_2d(coef).T + intercept, y[n:], epsilon)
        for coef, intercept in [
            (model.coef_, model.intercept_),
            *zip(path.coefs, path.intercepts, strict=True),
        ]
    ]
    return losses[0] / min(losses)


@short_budget
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "given", [{"standardize": False}, {"learning_rate": "optimal"}, {"hidden_layer_sizes": (3,)}]
)
def test_it_is_fixed_without_standard_units_or_a_linear_model(call, given):
    model = getattr(estimator("regression", max_iter=3, **given), call)(*make("regression"))
    assert model.alpha_ == pytest.approx(1e-4) and not hasattr(model, "path_")


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("given", "alpha"), [({"alpha": 0.3}, 0.3), ({"alpha": 0}, 0), ({"penalty": None}, 0)]
)
def test_a_number_stays(call, given, alpha):
    model = getattr(SGRegressor(**given), call)(*make("regression"))
    assert model.alpha_ == alpha and not hasattr(model, "path_")


@pytest.mark.parametrize("solver", NAMES)
def test_a_fit_that_does_not_search_takes_the_closed_form(solver):
    X, y = make(density=0.6)
    model = estimator(solver=solver, **ONE_EPOCH).fit(X, y)
    assert model.alpha_ == pytest.approx(closed_form(X)) and not hasattr(model, "path_")


@pytest.mark.parametrize(("task", "n_scores"), [("multiclass", 3), ("multioutput", 1)])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_closed_form_is_the_strength_that_is_used(task, n_scores, penalty):
    X, y = make(task, density=0.6)
    model = estimator(task, solver="saga", penalty=penalty, max_iter=5000).fit(X, y)
    assert model.alpha_ == pytest.approx(closed_form(X, n_scores, PENALTIES[penalty]))
    assert standard_gap(model, X, y) < 2e-6


@pytest.mark.usefixtures("either_backend")
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("solver", ["newton", "sdca"])
def test_a_search_ends_at_the_optimum_of_its_best_strength(task, penalty, solver):
    X, y = make(task)
    model = estimator(task, solver=solver, penalty=penalty).fit(X, y)
    path = pd.DataFrame(model.path_).set_index("alpha")
    assert list(path) == ["loss", "n_nonzero"] and path.index.is_monotonic_decreasing and len(path) > 2
    assert path.loss[model.alpha_] < 1.01 * path.loss.min()
    assert model.converged_ and standard_gap(model, X, y) < 2e-6


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(
    ("task", "loss"),
    [
        *(("binary", loss) for loss in SGClassifier._losses if loss != "perceptron"),
        *(("counts" if loss == "poisson" else "regression", loss) for loss in SGRegressor._losses),
        ("multiclass", "log_loss"),
        ("multiclass", "squared_hinge"),
        ("multioutput", "squared_error"),
    ],
)
def test_every_loss_and_penalty_gets_nearly_its_best_strength(task, loss, penalty):
    model, most = estimator(task, loss=loss, penalty=penalty), 1.2 if loss == "hinge" else 1.07
    assert np.mean([regret(model, *noisy(task, 3000, 40, seed), 200) for seed in range(3)]) < most


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize(("n", "d"), [(60, 200), (3000, 10), (700, 300)])
def test_so_does_every_shape(task, n, d):
    assert regret(estimator(task), *noisy(task, n + 2000, d), n) < 1.05


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize(("n", "d"), [(80, 150), (400, 700)])
def test_l1_stops_short_of_fitting_every_row(task, n, d):
    X, y = noisy(task, n + 1500, d)
    fits = (
        estimator(task, penalty="l1", alpha=alpha).fit(X[:n], y[:n]) for alpha in ("auto", 0.1, 0.05, 0.02)
    )
    chosen, *others = (relative_loss(fit, X[n:], y[n:]) for fit in fits)
    assert chosen < 1.2 * min(others)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("n", [60, 2000])
def test_units_and_layout_do_not_matter(task, penalty, n):
    X, y = make(task, n=n, density=np.array([1, 1, 0.5, 0.2, 1, 0.3]))
    first, factor = estimator(task, penalty=penalty).fit(X, y), 1e3 if y.dtype.kind == "f" else 1
    moved = X * [1e-6, 1e6, -3, 1e9, 1, 1] + [0, 1e7, 0, 0, -5, 0]
    for other in (moved, sparse.csr_array(X), np.asfortranarray(X), da.from_array(X, chunks=(n // 3, 6))):
        second = estimator(task, penalty=penalty).fit(other, factor * y)
        assert second.alpha_ == first.alpha_
        assert_allclose(outputs(second, other) / factor, outputs(first, X), atol=0.02)


def test_a_rare_event_keeps_its_odds_ratio():
    rng = np.random.default_rng(0)
    exposed = rng.random(200_000) < 0.02
    y = rng.random(len(exposed)) < np.where(exposed, 5e-3, 5e-4)
    exact = special.logit(y[exposed].mean()) - special.logit(y[~exposed].mean())
    assert SGClassifier().fit(exposed[:, None], y).coef_.item() == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize(("n", "seconds"), [(100, 600), (5000, 600), (500, 10)])
@pytest.mark.parametrize("given", [{}, {"loss": "huber"}, {"penalty": "l1"}, {"cv": 5}])
def test_a_duration_is_found_between_a_start_and_an_end(n, seconds, given):
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + 3e7 * rng.random(n), rng.exponential(seconds, n)
    X, y = np.c_[start, start + duration], duration + rng.normal(0, seconds / 10, n)
    assert SGRegressor(**given).fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("penalty", PENALTIES)
def test_noise_gets_a_flat_model_and_an_exact_law_an_exact_one(penalty):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 30))
    assert SGRegressor(penalty=penalty).fit(X, rng.normal(size=100)).predict(X).std() < 0.2
    model = SGRegressor(penalty=penalty).fit(X, y := X @ np.arange(30.0))
    assert model.score(X, y) > 1 - 1e-6 and (model.path_["loss"] > 0).all()


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("whole", [False, True])
def test_survey_weights_are_not_read_as_counts(task, whole):
    weights = np.random.default_rng(0).uniform(500, 1500, 80)
    weights, samples = (
        weights.round() if whole else weights,
        [noisy(task, 2000, 100, seed) for seed in range(3)],
    )
    assert np.mean([regret(estimator(task), X, y, 80, weights=weights) for X, y in samples]) < 1.1
    X, y = (part[:80] for part in samples[0])
    assert len({estimator(task).fit(X, y, sample_weight=weights / unit).alpha_ for unit in (1, 1000)}) == 1


@pytest.mark.parametrize("unit", [1, 1 / 7])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, chunks=(5, 3))])
def test_counts_of_aggregated_rows_are(unit, layout):
    rng = np.random.default_rng(0)
    X = (rng.random((2000, 3)) < [0.5, 0.3, 0.05]) * 1.0
    y = rng.random(len(X)) < special.expit(X @ [2.4, -1, 1] - 1)
    cells, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    model = SGClassifier().fit(layout(cells[:, :3]), cells[:, 3], sample_weight=unit * counts)
    assert_allclose(model.coef_, LogisticRegression(alpha=0).fit(X, y).coef_, rtol=0.15)


def test_counts_in_regression():
    rng = np.random.default_rng(0)
    X = (rng.random((2000, 2)) < 0.5) * 1.0
    y = rng.binomial(3, special.expit(X @ [0.5, -0.3])) * 1.0
    cells, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    model = SGRegressor().fit(cells[:, :2], cells[:, 2], sample_weight=counts)
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, rtol=0.1)


@short_budget
@pytest.mark.parametrize("solver", ["auto", "saga"])
def test_a_warm_start_keeps_the_strength_and_a_cold_one_does_not(solver):
    (X, y), more = make(), make(n=600)
    model = estimator(solver=solver, warm_start=True).fit(X, y)
    alpha, searched = model.alpha_, hasattr(model, "path_")
    for warm in (model, pickle.loads(pickle.dumps(model))):
        assert warm.fit(*more).alpha_ == alpha and hasattr(warm, "path_") == searched
        assert standard_gap(warm, *more) < 2e-6
    assert model.set_params(warm_start=False).fit(*more).alpha_ < alpha


@pytest.mark.parametrize("change", [{"penalty": "l1"}, {"loss": "squared_hinge"}])
def test_a_warm_start_chooses_again_for_another_objective(change):
    X, y = make()
    model = estimator(warm_start=True).fit(X, y).set_params(**change).fit(X, y)
    assert model.alpha_ == estimator(**change).fit(X, y).alpha_ and standard_gap(model, X, y) < 2e-6


@pytest.mark.parametrize(("before", "cv"), [(100.0, None), (100.0, 3), ("auto", TimeSeriesSplit(2))])
def test_a_warm_start_chooses_once_it_is_asked_to(before, cv):
    X, y = make("regression")
    model = SGRegressor(alpha=before, warm_start=True).fit(X, y).set_params(alpha="auto", cv=cv).fit(X, y)
    assert_allclose(model.path_["loss"], (cold := SGRegressor(cv=cv).fit(X, y)).path_["loss"])
    assert model.fit(X, y[::-1]).alpha_ == cold.alpha_


def test_survey_weights_on_rows_that_share_their_features():
    rng = np.random.default_rng(0)
    X, y = np.eye(100)[rng.integers(100, size=300)], rng.normal(size=300)
    assert SGRegressor().fit(X, y, sample_weight=rng.integers(500, 1500, 300)).predict(X).std() < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_products_of_heavy_tails_and_rare_levels_do_not_make_predictions_explode(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.standard_t(3, (2000, 4)), rng.random(2000) < 0.002]
    y = X[:, :4].clip(-3, 3).sum(axis=1) + rng.normal(size=2000)
    X[[0, -1], 4] = 1
    X = PolynomialFeatures(3).fit_transform(StandardScaler().fit_transform(X))
    models = SGRegressor(), make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 6, 41)))
    ours, theirs = (1 - model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) for model in models)
    assert ours < 1.5 * theirs


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_fit_that_does_not_search_drops_the_earlier_path(warm_start):
    model = estimator(warm_start=warm_start).fit(*make())
    assert not hasattr(model.set_params(alpha=0.1).fit(*make()), "path_")


@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_stream_s_strength_follows_its_rows_and_not_its_chunks(solver, penalty):
    X, y = make("multiclass", n=600, density=0.6)
    models = [
        stream(estimator(solver=solver, penalty=penalty, shuffle=False), X, y, size) for size in (7, 100, 600)
    ]
    assert_allclose([model.alpha_ for model in models], models[0].alpha_, rtol=1e-9)
    # The default stream renews its statistics as the rows grow by an eighth.
    assert models[0].alpha_ == pytest.approx(closed_form(X, 3, PENALTIES[penalty]), rel=0.15)


@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize("size", [30, 900])
def test_a_stream_after_a_fit_falls_from_its_strength(solver, size):
    X, y = make("regression", n=1200)
    model = SGRegressor().fit(X[:300], y[:300])
    alpha, path = model.alpha_, model.path_
    assert model.set_params(solver=solver).partial_fit(X[300:301], y[300:301]).alpha_ == pytest.approx(
        alpha, rel=0.01
    )
    stream(model := pickle.loads(pickle.dumps(model)), X[301:], y[301:], size)
    assert model.alpha_ == pytest.approx(alpha / 4, rel=0.15)
    assert_array_equal(model.path_["alpha"], path["alpha"])


def test_a_stream_can_change_between_a_number_and_the_closed_form():
    X, y = make("regression", n=600)
    model = SGRegressor().partial_fit(X[:200], y[:200])
    assert model.set_params(alpha=0.5).partial_fit(X[200:400], y[200:400]).alpha_ == 0.5
    model.set_params(alpha="auto").partial_fit(X[400:], y[400:])
    assert model.alpha_ == pytest.approx(closed_form(X), rel=0.15)
