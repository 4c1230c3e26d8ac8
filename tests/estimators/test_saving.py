import copy
import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sksg import SGClassifier, SGRegressor, schedules, solvers
from sksg.estimators.saving import FORMAT_VERSION
from tests.reference import parameters
from tests.samples import NAMES, estimator, make, outputs, short_budget

FIXTURES = Path(__file__).parents[1] / "fixtures"


def memory_mapped(model, path):
    joblib.dump(model, path / "model")
    return joblib.load(path / "model", mmap_mode="r")


@short_budget
@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize("solver", NAMES)
def test_a_saved_stream_resumes_bit_for_bit(solver, task, tmp_path):
    X, y = make(task)
    model = estimator(task, solver=solver, average=task == "regression", max_iter=2, tol=None)
    model.fit(X, y).partial_fit(X[:30], y[:30])
    twins = [pickle.loads(pickle.dumps(model)), copy.deepcopy(model), memory_mapped(model, tmp_path)]
    expected = parameters(model.partial_fit(X[30:], y[30:]))
    for twin in twins:
        assert_array_equal(parameters(twin.partial_fit(X[30:], y[30:])), expected)


def test_the_saved_form_is_plain_and_holds_no_table():
    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.startswith("numpy") or (module, name) == ("sksg", "SGClassifier")
            return super().find_class(module, name)

    X, y = make(n=20000)
    model = SGClassifier(
        solver=solvers.SAGA(), learning_rate=schedules.Annealed(), warm_start=True, max_iter=2, tol=None
    )
    saved = pickle.dumps(model.fit(X, y).sparsify())
    assert len(saved) < 10000
    loaded = Listing(io.BytesIO(saved)).load()
    assert repr(loaded) == repr(model)
    assert_array_equal(outputs(loaded, X), outputs(model, X))


def test_a_newer_format_is_refused():
    state = SGClassifier().__getstate__() | {"format_version": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="Upgrade sksg"):
        SGClassifier().__setstate__(state)


def test_the_first_format_opens_and_trains_on():
    """A fixture holds models, data, and their outputs before and after one more `partial_fit`.

    The steps are the same unless X has zeros, whose columns format 1 scaled otherwise.
    """
    for model, X, y, before, after in pickle.loads((FIXTURES / "format_1.pickle").read_bytes()):
        assert_allclose(outputs(model, X), before, atol=1e-12)
        assert (model.alpha_, model.cv) == (1e-4, None)
        found = outputs(model.partial_fit(X, y), X)
        assert not np.allclose(before, after) and not np.allclose(before, found)
        assert_allclose(found, after, atol=1e-9 if X.all() else 1)


def damaged(state):
    """Yield copies of nested dicts, in each of which one array has lost or gained an entry along one axis."""
    for name, value in state.items():
        if isinstance(value, dict):
            yield from (state | {name: inner} for inner in damaged(value))
        for axis in range(value.ndim) if isinstance(value, np.ndarray) else ():
            for length in (value.shape[axis] - 1, value.shape[axis] + 1):
                yield state | {name: value.take(range(length), axis, mode="clip")}


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_a_state_whose_arrays_disagree_is_refused(task, layout):
    X, y = make(task, density=0.5)
    model = estimator(task).fit(layout(X), y)
    fitted, streamed = model.__getstate__(), model.partial_fit(layout(X), y).__getstate__()
    live = streamed["live"]
    states = [fitted | {"progress": progress} for progress in damaged(fitted["progress"])]
    streams = [*damaged(live["stream"]), live["stream"] | {"width": 5}]
    states += [streamed | {"live": live | {"stream": stream}} for stream in streams]
    assert len(states) > 20
    for state in states:
        with pytest.raises(ValueError, match="damaged"):
            estimator(task).__setstate__(state)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_pickle_protocol(protocol):
    X, y = make()
    model = estimator().fit(X, y)
    twin = pickle.loads(pickle.dumps(model, protocol))
    assert_array_equal(*(outputs(each.partial_fit(X, y), X) for each in (model, twin)))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_model_that_was_pruned_by_hand_opens(method):
    X, y = make("regression")
    model = getattr(SGRegressor(), method)(X, y)
    model.coef_, model.n_features_in_ = model.coef_[:2], 2
    assert_allclose(
        pickle.loads(pickle.dumps(model)).predict(X[:, :2]), X[:, :2] @ model.coef_ + model.intercept_
    )


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_loaded_stream_predicts_from_its_latest_model(layout):
    X, y = make("multiclass", density=0.6)
    model = SGClassifier(random_state=0).partial_fit(layout(X[:30]), y[:30], classes=[0, 1, 2])
    loaded, edited = (pickle.loads(pickle.dumps(model)) for _ in range(2))
    assert_allclose(loaded.predict_proba(layout(X[:1])), model.predict_proba(layout(X[:1])), rtol=1e-12)
    edited.coef_[0, 0] += 1
    for each in (model, loaded, edited):
        each.partial_fit(layout(X[30:]), y[30:])
    assert_array_equal(loaded.predict_proba(layout(X[:1])), model.predict_proba(layout(X[:1])))
    assert edited.coef_[0, 0] > model.coef_[0, 0] + 0.1
