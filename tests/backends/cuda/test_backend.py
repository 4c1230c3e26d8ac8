"""Transfers, errors and saved models."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from sksg import SGClassifier, SGRegressor, solvers
from sksg.core import sampler
from tests.reference import parameters
from tests.samples import make, short_budget


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "given",
    [
        *({"solver": name} for name in ("sgd", "saga", "svrg", "adagrad", "adam", "aprox", "trish")),
        {"solver": solvers.SARAH(restart="last")},
        {"learning_rate": "armijo"},
        {"hidden_layer_sizes": (4,)},
    ],
    ids=str,
)
def test_smaller_batches_add_launches_and_nothing_else(given, layout, emulated):
    X, y = make(n=96, density=0.5)
    counts = []
    for size in (4, 32):
        emulated.LOG.clear()
        SGClassifier(
            backend="cupy", eta0=0.01, batch_size=size, max_iter=2, tol=None, random_state=0, **given
        ).fit(layout(X), y)
        counts.append([emulated.count(event) for event in ("launch", "wait", "up")])
    assert counts[0][0] > 2 * counts[1][0] and all(np.less_equal(*counts)[1:])


def test_host_input_is_uploaded_once_and_long_orders_never(emulated, monkeypatch):
    (X, y), shapes, upload = make(n=200), [], emulated.asarray

    def noted(values, *rest):
        shapes.extend([values.shape] * isinstance(values, np.ndarray))
        return upload(values, *rest)

    monkeypatch.setattr(emulated.fake, "asarray", noted)
    monkeypatch.setattr(sampler, "_LONG", 10)
    counts = []
    for epochs in (1, 4):
        shapes.clear()
        SGClassifier(backend="cupy", eta0=0.01, max_iter=epochs, tol=None).fit(X, y)
        counts.append((shapes.count(X.shape), shapes.count(y.shape)))
    assert counts[0] == counts[1] and counts[0][0] == 1


def test_auto_suits_the_device(to_device):
    X, y = make(n=300, density=0.5)
    streamed = SGClassifier().partial_fit(X, y, classes=[0, 1]).partial_fit(to_device(X), y)
    assert isinstance(streamed.solver_, solvers.AdaGrad) and streamed.history_["sample_size"][-1] == 32
    assert streamed.score(X, y) > SGClassifier().fit(X, y).score(X, y) - 0.03
    assert isinstance(SGClassifier("hinge").fit(to_device(sparse.csr_array(X)), y).solver_, solvers.Newton)
    with pytest.raises(ValueError, match=r"SDCA cannot use backend='cupy'.*'newton'"):
        SGClassifier(solver="sdca").fit(to_device(X), y)


def test_numpy_backend_takes_device_input(to_device):
    X, y = make()
    assert_allclose(
        *(
            parameters(SGClassifier(backend="numpy", solver="sdca", random_state=0).fit(each, y))
            for each in (X, to_device(X))
        )
    )


def test_pipeline_and_search(to_device):
    X, y = make(n=90)
    model = make_pipeline(
        FunctionTransformer(), SGClassifier(batch_size=16, max_iter=2, tol=None, random_state=0)
    )
    searches = (
        GridSearchCV(model, {"sgclassifier__eta0": [0.01, 1]}, cv=3, error_score="raise").fit(each, y)
        for each in (X, to_device(X))
    )
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("bad", [np.nan, -np.inf, "width"])
def test_bad_input_keeps_the_model(bad, layout, to_device):
    X, y = make("regression")
    model = SGRegressor().fit(X, y)
    before, X[7, 2] = pickle.dumps(model), 0 if bad == "width" else bad
    for call in (lambda X: model.partial_fit(X, y), model.predict):
        with pytest.raises(ValueError, match=r"NaN|infinity|features"):
            call(to_device(layout(X[:, :5] if bad == "width" else X)))
    assert pickle.dumps(model) == before


def test_malformed_and_duplicate_entries(to_device):
    twice = sparse.csr_matrix(([1.0, 2, 4, 3], [0, 0, 1, 1], [0, 2, 3, 4]), (3, 2))
    assert_allclose(*(parameters(SGRegressor().fit(each, [1, 2, 4])) for each in (twice, to_device(twice))))
    malformed = to_device(twice)
    malformed.indices[3] = 2
    with pytest.raises(ValueError, match="malformed"):
        SGRegressor().fit(malformed, [1, 2, 4])


def test_no_gpu_and_no_memory_keep_the_model(emulated, monkeypatch):
    def full(*_):
        raise emulated.cupy.cuda.memory.OutOfMemoryError(2**40, 0)

    X, y = make()
    model = SGClassifier().fit(X, y).set_params(backend="cupy")
    before = pickle.dumps(model)
    monkeypatch.setattr(emulated.fake, "empty", full)
    with pytest.raises(MemoryError, match="float32"):
        model.fit(X, y)
    monkeypatch.setattr(emulated.fake, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="nvidia-smi"):
        model.fit(X, y)
    assert pickle.dumps(model) == before


WITHOUT_CUPY = """
import pickle, sys
import pytest, sksg
assert "cupy" not in sys.modules
sys.modules["cupy"] = sys.modules["cupyx"] = None
model, X, y, scores = pickle.load(sys.stdin.buffer)
assert model.decision_function(X) == pytest.approx(scores)
with pytest.raises(ImportError, match=r"sksg.cuda12"):
    model.fit(X, y)
assert model.set_params(backend="numpy").fit(X, y).t_ == 241
"""


def test_a_saved_model_needs_no_cupy(to_device):
    X, y = make()
    model = SGClassifier(solver="saga", backend="cupy", warm_start=True, max_iter=2, tol=None).fit(X, y)
    saved = pickle.dumps((model, X, y, model.decision_function(to_device(X)).get()))
    subprocess.run([sys.executable, "-c", WITHOUT_CUPY], input=saved, check=True)
    assert model.set_params(backend="numpy").fit(X, y).t_ == 241


@short_budget
@pytest.mark.parametrize("kind", [SGClassifier, SGRegressor])
def test_estimator_checks(kind, to_device):
    results = check_estimator(kind(backend="cupy"), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50
