"""Transfers, errors and saved models."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from sksg import SGClassifier, SGRegressor, solvers
from sksg.backends import choose
from sksg.core import sampler
from tests.reference import parameters
from tests.samples import estimator, make, relative_loss, short_budget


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
    X, y = make(n=2000)
    monkeypatch.setattr(sampler, "_LONG", 10)
    monkeypatch.setattr("sksg.backends.cuda.matrix._PIECE", X.nbytes // 4)
    sizes, models = [], []
    for epochs, backend in ((1, "cupy"), (4, "cupy"), (4, "numpy")):
        emulated.LOG.clear()
        given = {"eta0": 0.01, "batch_size": 500, "max_iter": epochs, "tol": None, "random_state": 0}
        models.append(SGClassifier(backend=backend, **given).fit(X, y))
        sizes.append([size for event, size in emulated.LOG if event == "up" and size >= len(y)])
    assert sizes[0] == sizes[1] and sizes[0].count(X.nbytes // 4) == 4
    assert_allclose(*map(parameters, models[1:]))


@pytest.mark.parametrize(
    ("task", "given"), [("binary", {"class_weight": "balanced"}), ("multiclass", {}), ("regression", {})]
)
def test_nothing_with_an_entry_per_row_crosses_in_a_default_fit(task, given, emulated, monkeypatch):
    monkeypatch.setattr("sksg.backends.cuda.linear._LEAST_SAMPLE", 0)
    X, y = make(task, n=70_000, d=4)
    weights = np.random.default_rng(0).uniform(1, 2, len(y))
    data = [emulated.to_device(part) for part in (X, y, weights)]
    emulated.LOG.clear()
    there = estimator(task, **given).fit(*data[:2], sample_weight=data[2])
    assert emulated.crossed() < len(y) / 10 and emulated.count("wait") < 100 and emulated.count("up") < 100
    here = estimator(task, **given).fit(X, y, sample_weight=weights)
    assert_allclose(parameters(there), parameters(here), atol=5e-3)


@pytest.mark.parametrize(
    "given", [{}, {"solver": "saga", "batch_size": 8}, {"hidden_layer_sizes": (3,), "batch_size": 8}], ids=str
)
def test_a_column_major_matrix_is_read_in_place(given, to_device):
    X, y = make()
    columns = to_device(np.asfortranarray(X))
    assert (
        choose("cupy", X).adopt(columns).data.data.ptr == columns.data.ptr and not columns.flags.c_contiguous
    )
    here, there = (estimator(max_iter=9, tol=None, **given).fit(each, y) for each in (X, columns))
    assert_allclose(there.decision_function(columns).get(), here.decision_function(X), atol=1e-6)


def test_views_and_other_sparse_formats(to_device):
    X, y = make(d=12, density=0.5)
    expected = parameters(SGClassifier().fit(X[::2, ::2], y[::2]))
    assert_allclose(
        parameters(SGClassifier().fit(to_device(X)[::2, ::2], to_device(y)[::2])), expected, atol=1e-7
    )
    transposed = to_device(sparse.csr_array(X[::2, ::2].T)).T
    assert_allclose(parameters(SGClassifier().fit(transposed, y[::2])), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("kind", "y", "weights", "message"),
    [
        (SGClassifier, [0, 1, np.nan, 1], None, "y contains NaN"),
        (SGClassifier, [0, 1, 0.5, 1], None, "continuous"),
        (SGClassifier, [1, 1, 1, 1], None, "2 classes"),
        (SGClassifier, [0, 1, 1], None, "inconsistent"),
        (SGClassifier, [0, 1, 0, 1], [1, 1, -1, 1], "Negative.*row 2"),
        (SGClassifier, [0, 1, 0, 1], [1, np.nan, 1, 1], "NaN.*row 1"),
        (SGClassifier, [0, 1, 0, 1], [1, 1, 1], "one entry per row"),
        (SGRegressor, [0, 1, np.inf, 1], None, "infinity.*row 2"),
        (partial(SGRegressor, "poisson"), [0, 1, -2, 1], None, "non-negative.*-2"),
        (partial(SGRegressor, "poisson"), [0, 0, 0, 0], None, "positive"),
    ],
)
def test_bad_targets_and_weights_on_the_device(kind, y, weights, message, to_device):
    X, y, weights = (part and to_device(np.array(part)) for part in (np.eye(4).tolist(), y, weights))
    with pytest.raises(ValueError, match=message):
        kind().fit(X, y, sample_weight=weights)


def test_the_benchmark_runs(to_device, monkeypatch, capsys):
    from examples.benchmarks import gpu

    monkeypatch.setattr(gpu, "cupy", choose("cupy", None).device.xp)
    gpu.main(256, 20)
    printed = capsys.readouterr().out
    assert printed.count("Parity") == 3 and printed.count("CPU cores") == 5 and "us a step" in printed


def test_the_host_benchmark_runs_on_cupys_own_arrays(emulated):
    command = [sys.executable, "-m", "examples.benchmarks.gpu_host"]
    last = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[-1]
    assert float(last.split()[0]) > 0 and last.endswith("SGD step")


def test_auto_suits_the_device(to_device):
    X, y = make(n=300, density=0.5)
    streamed = SGClassifier().partial_fit(X, y, classes=[0, 1]).partial_fit(to_device(X), y)
    assert isinstance(streamed.solver_, solvers.AdaGrad) and streamed.history_["sample_size"][-1] == 32
    assert relative_loss(streamed, X, y) < relative_loss(SGClassifier().fit(X, y), X, y) + 0.03
    assert isinstance(SGClassifier("hinge").fit(to_device(sparse.csr_array(X)), y).solver_, solvers.Newton)
    with pytest.raises(ValueError, match=r"SDCA cannot use backend='cupy'.*'newton'"):
        SGClassifier(solver="sdca").fit(to_device(X), y)


def test_a_stream_keeps_what_a_fit_has_learnt(to_device):
    X, y = make(n=3000)
    model = SGClassifier().fit(to_device(X[:2000]), y[:2000])
    before = relative_loss(model, X, y)
    assert relative_loss(model.partial_fit(to_device(X[2000:2100]), y[2000:2100]), X, y) < 1.02 * before


def test_numpy_backend_takes_device_input(to_device):
    X, y = make()
    assert_allclose(
        *(
            parameters(SGClassifier(backend="numpy", solver="sdca", random_state=0).fit(each, y))
            for each in (X, to_device(X))
        )
    )


def test_groups_may_be_on_the_device(to_device):
    (X, y), groups, model = make(), np.arange(60) % 6, SGClassifier(cv=GroupKFold(3))
    expected = model.fit(X, y, groups=groups).alpha_
    assert model.fit(*map(to_device, (X, y)), groups=to_device(groups)).alpha_ == expected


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
    for call in (lambda X: model.partial_fit(X, y), model.predict, lambda X: model.fit(X, y))[
        : 3 - (bad == "width")
    ]:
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
