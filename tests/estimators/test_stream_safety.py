"""A stream loses nothing: not to bad chunks, interruptions, saving or threads."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from sksg import SGClassifier, SGRegressor
from sksg.backends.cpu.rows import threads
from sksg.backends.cpu.stream.learner import OnlineLearner
from tests.reference import parameters
from tests.samples import estimator, make, outputs, short_budget, stream

LAYOUTS = [np.asarray, sparse.csr_array]


def spoilt(X, y, fault):
    """Return a chunk whose last row is bad, and what the error must name."""
    X, y, weights = X.copy(), y.astype(float), None
    if fault == "width":
        return (X[:, 1:], y, None), "features"
    if fault == "length":
        return (X, y[1:], None), "inconsistent"
    if fault == "index":
        X = sparse.csr_array(X + 1)
        X.indices[-1] = X.shape[1]
    elif fault == "weight":
        weights = np.append(np.ones(len(y) - 1), -1)
    elif fault == "target":
        y[-1] = np.nan
    else:
        X[-1, -1] = {"NaN": np.nan, "infinity": np.inf, "1e": 1e200}[fault]
    return (X, y, weights), {"index": "malformed", "weight": "Negative", "target": "NaN"}.get(fault, fault)


FAULTS = ["NaN", "infinity", "1e", "width", "length", "index", "weight", "target"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_chunk_changes_nothing(fault, task, layout):
    X, y = make(task)
    model = stream(estimator(task), X, y, 10, layouts=(layout,))
    before, ((bad, target, weights), message) = pickle.dumps(model), spoilt(X, y, fault)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(bad if sparse.issparse(bad) else layout(bad), target, sample_weight=weights)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("first", LAYOUTS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", [2, 300])
@pytest.mark.parametrize("given", [{}, {"alpha": 0.1}], ids=str)
def test_an_interrupted_call_is_undone(given, size, layout, first, monkeypatch):
    X, y = make("regression", n=500, d=3000, density=0.004)
    model = stream(SGRegressor(random_state=0), X[:40], y[:40], 10, layouts=(first,)).set_params(**given)
    before, twin, learn = pickle.dumps(model), copy.deepcopy(model), OnlineLearner.learn

    def interrupted(*arguments):
        learn(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threads, "_WORK_PER_PIECE", 1000)
        patch.setattr(OnlineLearner, "learn", interrupted)
        model.partial_fit(layout(X[40 : 40 + size]), y[40 : 40 + size])
    assert pickle.dumps(model) == before
    assert_array_equal(*(parameters(each.partial_fit(layout(X), y)) for each in (model, twin)))


def test_overflow_fails_and_keeps_the_model():
    X, y = make("regression")
    model = SGRegressor().partial_fit(X, y)
    model.coef_ = np.full(6, 1e300)
    with pytest.raises(ValueError, match="overflow"):
        model.partial_fit(X, y)
    assert_array_equal(model.coef_, 1e300)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_a_saved_stream_resumes_bit_for_bit(task, layout, tmp_path):
    X, y = make(task, n=300, d=40, density=0.2)
    model = stream(estimator(task), X[:100], y[:100], 7, layouts=(layout,))
    joblib.dump(model, tmp_path / "model")
    twins = [copy.copy(model), copy.deepcopy(model), joblib.load(tmp_path / "model", mmap_mode="r")]
    assert model.coef_.any()
    twins.append(pickle.loads(pickle.dumps(model)))
    expected = parameters(stream(model, X[100:], y[100:], 20, layouts=(layout,)))
    for twin in twins:
        assert_array_equal(parameters(stream(twin, X[100:], y[100:], 20, layouts=(layout,))), expected)


def test_dtypes_may_change_and_idle_chunks_are_no_ops():
    X, y = make()
    X = X.round()
    mixed = (partial(np.asarray, dtype=dtype) for dtype in (np.float32, np.int8, float, object))
    model = stream(SGClassifier(random_state=0), X, y, 5, layouts=tuple(mixed))
    assert_allclose(parameters(model), parameters(stream(SGClassifier(random_state=0), X, y, 5)))
    before = pickle.dumps(model)
    assert pickle.dumps(model.partial_fit(X[:0], y[:0]).partial_fit(X, y, sample_weight=0 * y)) == before


def test_changes_between_calls_are_checked_and_kept_arrays_stay():
    X, y = make()
    model = stream(SGClassifier(class_weight={0: 2}), X, y, 10)
    kept, values = model.coef_, model.coef_.copy()
    assert not np.array_equal(model.partial_fit(X, y).coef_, values)
    assert_array_equal(kept, values)
    model.partial_fit(X, y).class_weight[0] = -1
    with pytest.raises(ValueError, match="class_weight"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match="eta0"):
        model.set_params(class_weight=None, eta0=-1).partial_fit(X, y)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_assigned_coefficients_take_effect(layout, in_place):
    X, y = make("regression", n=5000)
    model = stream(SGRegressor(), X + 3, y, 100, layouts=(layout,))
    if in_place:
        model.coef_[:] = np.arange(6)
    else:
        model.coef_ = np.arange(6.0)
    model.intercept_ = np.array([2.0])
    assert_allclose(model.predict(layout(X[:1])), X[:1] @ np.arange(6) + 2)
    assert_allclose(parameters(model.partial_fit(layout(X[:1] + 3), y[:1]))[:, 0], [*range(6), 2], atol=0.01)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_predict_changes_nothing_and_is_safe_from_threads(layout):
    X, y = make("multiclass", n=400)
    model = stream(SGClassifier(), X, y, 10, layouts=(layout,))
    before = pickle.dumps(model)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda i: model.predict_proba(layout(X[i : i + 1])), range(len(y))))
    assert_allclose(np.vstack(rows), model.predict_proba(X), atol=1e-12)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", [1, 60])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_predict_refuses_what_is_not_finite(bad, size, layout):
    X, y = make()
    X[:, -1] = 0  # A feature without a weight.
    models = stream(SGClassifier(), X, y, 10, layouts=(layout,)), SGClassifier().fit(X, y)
    X[0, -1] = bad
    for model in models:
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            model.predict(layout(X[:size]))


def test_a_hashed_row_allocates_nothing_for_the_width_and_memory_stays_flat():
    rows = [sparse.csr_array(([1.0, 2.0], [j, 2**22 - 1], [0, 2]), (1, 2**22)) for j in range(100)]
    model, peaks = SGClassifier(), []
    for lap in range(3):
        tracemalloc.start() if lap == 1 else None
        for i in range(2000):
            model.partial_fit(rows[i % 100], [i % 2], classes=[0, 1]).predict(rows[0])
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peaks[2] < min(peaks[1] + 20_000, 500_000)


class Life(RuleBasedStateMachine):
    """Two estimators get the same good calls. One also gets bad calls, is read, and is copied."""

    @initialize(task=st.sampled_from(["multiclass", "regression"]))
    def start(self, task):
        self.X, self.y = make(task, n=200, density=0.6)
        self.extra = {"classes": [0, 1, 2]} if task == "multiclass" else {}
        self.quiet, self.busy, self.fitted = estimator(task, max_iter=30), estimator(task, max_iter=30), False

    @rule()
    def fit(self):
        self.fitted = all(model.fit(self.X, self.y) for model in (self.quiet, self.busy))

    @rule(start=st.integers(0, 150), size=st.sampled_from([1, 5, 50]), layout=st.sampled_from(LAYOUTS))
    def good_chunk(self, start, size, layout):
        chunk = layout(self.X[start : start + size]), self.y[start : start + size]
        self.fitted = all(model.partial_fit(*chunk, **self.extra) for model in (self.quiet, self.busy))

    @precondition(lambda self: self.fitted)
    @rule(fault=st.sampled_from(FAULTS))
    def bad_chunk(self, fault):
        (X, y, weights), message = spoilt(self.X[:9], self.y[:9], fault)
        with pytest.raises(ValueError, match=message):
            self.busy.partial_fit(X, y, sample_weight=weights)

    @rule(
        given=st.sampled_from(
            [
                {"alpha": 0.01},
                {"penalty": "l1"},
                {"penalty": "l2"},
                {"warm_start": True},
                {"solver": "sgd"},
                {"solver": "auto"},
                {"standardize": False},
                {"standardize": True},
            ]
        )
    )
    def set_params(self, given):
        self.quiet.set_params(**given)
        self.busy.set_params(**given)

    @rule(how=st.sampled_from([copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]))
    def save(self, how):
        self.busy = how(self.busy)

    @rule()
    def clone(self):
        self.quiet, self.busy, self.fitted = clone(self.quiet), clone(self.busy), False

    @invariant()
    def agree(self):
        if self.fitted:
            assert_allclose(
                outputs(self.quiet, self.X),
                (self.X @ parameters(self.busy)[:-1] + self.busy.intercept_).squeeze(),
                atol=1e-12,
            )


Life.TestCase.settings = settings(max_examples=60, stateful_step_count=25, deadline=None, derandomize=True)
TestLife = short_budget(Life.TestCase)
