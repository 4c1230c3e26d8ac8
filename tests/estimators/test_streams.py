"""What the default stream, `scale_free`, learns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.model_selection import train_test_split

from sksg import SGClassifier, SGRegressor, solvers
from tests.reference import parameters
from tests.samples import PENALTIES, TASKS, estimator, make, outputs, real, stream
from tests.solvers.test_default import excess

DENSITY = np.array([1, 1, 0.5, 0.1, 1, 0.95])
UNITS, OFFSETS = np.array([1e-6, 1e9, -3, 1e4, 1, 7]), np.array([0, 1e13, 0, 0, 1e3, 0])
LOSSES = [
    *(("multiclass", loss) for loss in ("log_loss", "hinge", "squared_hinge", "huber")),
    *(("binary", loss) for loss in ("log_loss", "modified_huber")),
    *(("regression", loss) for loss in SGRegressor._losses),
]


def data(task, loss="", n=400, seed=0):
    X, y = make(task, n=n, density=DENSITY, seed=seed)
    return X, np.random.default_rng(0).poisson(np.exp(y / 3)) * 1.0 if loss == "poisson" else y


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
def test_neither_chunks_nor_their_form_matter(task, penalty):
    X, y = data(task)
    weights = np.random.default_rng(0).integers(0, 3, len(y)) + (np.arange(len(y)) == 0)
    layouts = [(np.asarray,), (sparse.csr_matrix,), (np.ndarray.tolist, np.asfortranarray, sparse.coo_array)]

    def run(size, layout):
        return parameters(
            stream(estimator(task, penalty=penalty, alpha=0.01, shuffle=False), X, y, size, weights, layout)
        )

    whole = run(len(y), layouts[0])
    for layout in layouts:
        for size in (1, 37):
            assert_allclose(run(size, layout), whole, atol=1e-9)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_and_text_labels(frame):
    X, y = data("multiclass", n=60)
    names, table = np.array(["a", "b", "c"]), frame(dict(zip("uvwxyz", X.T, strict=True)))
    model = SGClassifier()
    for i in range(len(y)):
        model.partial_fit(table[i : i + 1], [names[y[i]]], classes=names)
    assert_allclose(parameters(model), parameters(stream(SGClassifier(), X, y, 1)))
    with pytest.raises(ValueError, match="feature names"):
        model.partial_fit(table[list("vuwxyz")], names[y])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table[list("vuwxyz")])


@pytest.mark.parametrize(("task", "loss"), LOSSES)
def test_units_change_no_prediction(task, loss):
    X, y = data(task, loss, seed=1)  # On seed 0, Huber's first steps magnify rounding a million-fold.
    scale, shift = (1e5, 0 if loss == "poisson" else 3e7) if task == "regression" else (1, 0)
    first = stream(estimator(task, loss=loss, epsilon=0.3), X, y, 25)
    second = stream(
        estimator(task, loss=loss, epsilon=0.3 * scale), X * UNITS + OFFSETS, y * scale + shift, 25
    )
    assert_allclose((outputs(second, X * UNITS + OFFSETS) - shift) / scale, outputs(first, X), atol=1e-6)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("task", "loss"), LOSSES)
def test_repeated_passes_approach_the_optimum(task, loss, penalty, standardize):
    X, y = data(task, loss)
    X, y = X * [3, 1, 0.5, 2, 1, 1] + [5, 0, 0, 0, 0, 0], 3 * y if task == "regression" else y
    model = estimator(task, loss=loss, penalty=penalty, alpha=0.02, epsilon=0.3, standardize=standardize)
    for _ in range(150):
        stream(model, X, y, len(y))
    assert excess(model, X, y) < 3e-3


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_l1_gives_exact_zeros(layout):
    X, y = make("regression", n=3000, density=0.5)
    model = stream(SGRegressor(penalty="l1", alpha=0.02, random_state=0), X, y, 10, layouts=(layout,))
    assert model.coef_[:-2].any() and not model.coef_[-2:].any()


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("task", "loss"), [LOSSES[0], LOSSES[4], LOSSES[6], LOSSES[-1]])
def test_a_stream_refines_a_fit_and_a_fit_a_stream(task, loss, standardize, layout):
    X, y = data(task, loss, n=4000)
    X = X * UNITS + OFFSETS
    model = estimator(task, loss=loss, standardize=standardize).fit(layout(X[:1000]), y[:1000])

    def score(each):
        return each.score(X, y) if task == "regression" else -log_loss(y, each.predict_proba(X))

    before = score(model)
    assert score(stream(model, X[1000:1010], y[1000:1010], 1, layouts=(layout,))) > before - 0.005
    best = estimator(task, loss=loss, standardize=standardize).fit(X, y)
    assert score(stream(model, X[1010:], y[1010:], 50, layouts=(layout,))) > score(best) - 0.005
    assert model.t_ > 4000
    best.set_params(alpha=model.alpha_).fit(X, y)
    assert_allclose(outputs(model.set_params(warm_start=True).fit(X, y), X), outputs(best, X), atol=0.02)


@pytest.mark.parametrize(
    "given", [{"eta0": 1e-13}, {"fit_intercept": True, "standardize": False}, {"alpha": 1e-3}], ids=str
)
def test_a_change_of_parameters_carries_the_model_on(given):
    X, y = data("regression", n=3000)
    model = stream(SGRegressor(random_state=0), X + 50, y, 100)
    before = model.predict(X + 50)
    assert_allclose(
        model.set_params(**given).partial_fit(X[:1] + 50, y[:1]).predict(X + 50), before, atol=0.02
    )
    assert model.t_ == 3002 and len(model.history_["passes"]) == 31


def test_memory_follows_drift():
    X, y = make("regression", n=20000)
    drifting = np.where(np.arange(len(y)) < 18000, y, -y)
    scores = [
        stream(SGRegressor(solver=solvers.ScaleFree(memory=memory)), X, drifting, 100).score(X, -y)
        for memory in (None, 500)
    ]
    assert scores[1] > SGRegressor().fit(X, y).score(X, y) - 0.02 > scores[0] + 0.1


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("when", [0, 3, 50, 2000])
@pytest.mark.parametrize("factor", [1e3, 1e100])
def test_one_wild_row_has_bounded_influence(task, when, factor):
    X, y = make(task, n=4000)
    wild, target = X.copy(), y.copy()
    wild[when] *= factor
    target[when] *= factor if task == "regression" else 1
    model = stream(estimator(task, shuffle=False), wild, target, 10)
    assert model.score(X, y) > estimator(task).fit(X, y).score(X, y) - 0.02


def steady(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 5))
    return X, X @ np.arange(1.0, 6) + rng.standard_normal(n)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("change", ["sentinel", "pause", "narrow start", "narrow fit"])
def test_a_feature_whose_spread_jumps(change, seed):
    (X, y), model, i = steady(20000, seed), SGRegressor(shuffle=False), np.arange(20000)
    if change == "sentinel":
        X[499::500, 4] = -9999
    elif change == "pause":
        X = np.column_stack([X, 1.7e9 + i + 30 * 86400 * (i >= 600)])
    else:
        narrow = slice(10000 if change == "narrow start" else 20)
        y[narrow] -= 5 * X[narrow, 4]
        X[narrow, 4] *= 1e-6
        model = model.fit(X[narrow], y[narrow]) if change == "narrow fit" else model
    best = SGRegressor().fit(X, y).score(X[-5000:], y[-5000:])
    assert stream(model, X, y, 100).score(X[-5000:], y[-5000:]) > best - 0.03


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("size", [1, 10, 50, 300])
def test_a_model_given_to_a_new_estimator_is_refined(size, seed):
    (X, y), model = steady(4000, seed), SGRegressor(random_state=0)
    model.coef_, model.intercept_ = np.arange(1.0, 6), np.array([50.0])
    assert model.partial_fit(X[:size], y[:size] + 50).score(X, y + 50) > 0.9


@pytest.mark.parametrize("spoilt", ["X", "y"])
def test_memory_forgets_old_units_too(spoilt):
    X, y = steady(40000, 0)
    X[:2000, 4] *= 1000 if spoilt == "X" else 1
    y[:2000] += 1e4 if spoilt == "y" else 0
    model = stream(SGRegressor(solver=solvers.ScaleFree(memory=500), random_state=0), X, y, 100)
    assert model.score(X[2000:], y[2000:]) > 0.97


def test_a_change_of_link_is_refused():
    X, y = data("regression", "poisson")
    with pytest.raises(ValueError, match="cannot go on"):
        SGRegressor().fit(X, y).set_params(loss="poisson").partial_fit(X, y)


@pytest.mark.parametrize("given", [{}, {"eta0": 0.02}, {"loss": "hinge"}], ids=str)
def test_a_larger_set_of_classes_grows_the_model(given):
    X, y = make("multiclass", n=6000)
    model = stream(SGClassifier(random_state=0, **given), X[y != 1][:500], y[y != 1][:500], 50)
    before, first = model.predict(X), np.flatnonzero(y == 0)[:1]
    model.partial_fit(X[first], y[first], classes=[0, 1, 2])
    assert model.coef_.shape == (3, 6) and np.mean(model.predict(X) == before) > 0.95
    assert stream(model, X, y, 50).score(X, y) > SGClassifier().fit(X, y).score(X, y) - 0.03


@pytest.mark.parametrize("given", [{}, {"solver": "sgd"}], ids=str)
def test_balanced_classes_use_running_counts(given):
    X, signal = make("regression", n=20000)
    y = (signal > np.quantile(signal, 0.95)).astype(int)
    model = stream(SGClassifier(class_weight="balanced", random_state=0, **given), X, y, 20)
    balanced, plain = (SGClassifier(class_weight=weight).fit(X, y) for weight in ("balanced", None))
    scores = [balanced_accuracy_score(y, each.predict(X)) for each in (model, balanced, plain)]
    assert scores[0] > scores[1] - 0.02 > scores[2] + 0.05


def test_adaptive_keeps_its_state_across_calls():
    X, y = make("regression", n=2000)
    steps = stream(SGRegressor(learning_rate="adaptive", eta0=0.05), X, y, 20).history_["step"]
    assert steps[0] == 0.05 and steps[-1] < 0.01


def test_history_keeps_the_latest_calls():
    X, y = make(n=1200)
    history = stream(SGClassifier(), X, y, 1).history_
    assert_array_equal(history["passes"], np.arange(201, 1201))
    assert pd.DataFrame(history).shape == (1000, 5)


@pytest.mark.parametrize("name", ["a9a", "htru2", "cina0", "ijcnn1_12", "w8a", "covtype_15120"])
def test_one_pass_over_real_data(name):
    X, X_test, y, y_test = train_test_split(*real(name), random_state=1)
    streamed = stream(SGClassifier(random_state=0), X, y, 1000, layouts=(lambda chunk: chunk,))
    best = SGClassifier(alpha=1e-4).fit(X, y)
    assert log_loss(y_test, streamed.predict_proba(X_test)) < 1.12 * log_loss(
        y_test, best.predict_proba(X_test)
    )
