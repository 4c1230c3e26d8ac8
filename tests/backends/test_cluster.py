"""Dask input gives what the same data gives in memory."""

import os
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV

from sksg import SGClassifier, SGRegressor, solvers
from sksg.solvers.newton import reuse
from tests.reference import parameters
from tests.samples import NAMES, TASKS, estimator, make, outputs, short_budget
from tests.solvers.test_default import excess

dask = pytest.importorskip("dask")
da, dd, distributed = (pytest.importorskip(name) for name in ("dask.array", "dask.dataframe", "distributed"))

CHUNKS = (70, 0, 1, 129, 40)
GENERAL = [name for name in NAMES if not solvers.registry.BY_NAME[name].row_by_row]


def data(task):
    X, y = make(task, n=240, density=np.array([1, 1, 0.5, 0.02, 0, 0.3]))
    rows = np.argsort(y.reshape(240, -1)[:, 0])
    return (
        X[rows] * [50, 0.01, 1, 3, 1, 1] + [1e7, 0, 0, 0, 0, 0],
        y[rows],
        np.arange(240) % 4 * (np.arange(240) < 200),
    )


def blocks(X, layout=np.asarray, chunks=CHUNKS):
    return (
        da.from_array(X, (chunks, 4)).rechunk({1: -1}).map_blocks(layout)
        if layout is not np.asarray
        else da.from_array(X, (chunks, 4))
    )


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("task", TASKS)
def test_the_default_fit_on_sorted_empty_and_uneven_blocks(task, standardize, layout):
    X, y, weights = data(task)
    model = estimator(task, standardize=standardize)
    model.fit(blocks(X, layout), da.from_array(y, 33), sample_weight=da.from_array(weights, 100))
    expected = estimator(task, standardize=standardize).fit(X, y, sample_weight=weights)
    assert model.converged_
    assert_allclose(outputs(model, blocks(X, layout)).compute(), outputs(expected, X), atol=1e-5)


@pytest.mark.parametrize("limit", [0, 300, reuse.MAX_MATRIX])
@pytest.mark.parametrize("given", [{"penalty": "l1"}, {"loss": "hinge"}, {"loss": "squared_hinge"}], ids=str)
def test_other_objectives(given, limit, monkeypatch):
    monkeypatch.setattr(reuse, "MAX_MATRIX", limit)
    X, y, _ = data("multiclass")
    with dask.config.set(scheduler="synchronous"):
        model = SGClassifier(alpha=0.01, epsilon=0.1, **given).fit(da.from_array(X, 120), y)
    assert excess(model, X, y) < (1e-3 if given.get("loss") == "hinge" else 1e-6)


def test_frames_with_unknown_sizes_text_labels_and_class_weights():
    X, y, _ = data("multiclass")
    table = pd.DataFrame(X).add_prefix("x").assign(label=np.array(["a", "b", "c"])[y])
    lazy = dd.from_pandas(table, 5)
    lazy, table = lazy[lazy.x1 > -0.01], table[table.x1 > -0.01]
    features, known = lazy.drop(columns="label"), table.drop(columns="label")
    model = SGClassifier(class_weight="balanced").fit(features, lazy.label.repartition(npartitions=2))
    expected = SGClassifier(class_weight="balanced").fit(known, table.label)
    assert_array_equal(model.feature_names_in_, known.columns)
    assert_allclose(model.predict_proba(features).compute(), expected.predict_proba(known), atol=1e-6)
    assert_array_equal(model.predict(features).compute(), expected.predict(known))
    assert model.score(features, lazy.label) == expected.score(known, table.label)
    arrays = SGClassifier(class_weight="balanced").fit(features.to_dask_array(), lazy.label.to_dask_array())
    assert_allclose(parameters(arrays), parameters(model))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(features[list(known.columns[::-1])])


def test_columns_of_parquet_files(tmp_path):
    X, y, _ = data("binary")
    dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y), 12).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    model = SGClassifier().fit(table[["x1", "x2"]], table.y)
    assert_allclose(parameters(model), parameters(SGClassifier().fit(X[:, 1:3], y)), atol=1e-7)


def test_rows_stay_paired_after_a_shuffle():
    X, y = make("regression", n=4000)
    table, names = pd.DataFrame(X).add_prefix("x").assign(y=y, key=np.arange(4000) % 37), ["x0", "x1", "x2"]
    lazy, expected = dd.from_pandas(table, 8).shuffle("key"), SGRegressor().fit(table[names], y)
    model = SGRegressor().fit(lazy[names], lazy.y)
    assert_allclose(parameters(model), parameters(expected), atol=1e-6)
    assert model.score(lazy[names], lazy.y) == pytest.approx(expected.score(table[names], y))


def doubled(n=4000):
    table = pd.DataFrame({"a": np.random.default_rng(0).normal(size=n), "k": np.arange(n) % 37})
    return table.assign(y=2 * table.a, w=1.0 + (table.a > 0))


REORDERINGS = {
    "shuffle": lambda T: T.shuffle("k"),
    "tasks": lambda T: T.shuffle("k", shuffle_method="tasks"),
    "sort": lambda T: T.sort_values("k"),
    "merge": lambda T: T.merge(dd.from_pandas(pd.DataFrame({"k": range(37), "z": 0}), 8), on="k"),
}
LAYOUTS = {
    "arrays": lambda T: (T[["a"]].values, T.y.values, None),
    "y in memory": lambda T: (T[["a"]], T.y.compute(), None),
    "X in memory": lambda T: (T[["a"]].compute(), T.y, None),
    "weights in memory": lambda T: (T[["a"]], T.y, T.w.compute().to_numpy()),
    "y an array": lambda T: (T[["a"]], T.y.to_dask_array(lengths=True), T.w),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("reordering", REORDERINGS)
def test_rows_that_cannot_be_paired_are_refused_until_persisted(reordering, layout):
    T = REORDERINGS[reordering](dd.from_pandas(doubled(), 8))
    X, y, weights = LAYOUTS[layout](T.persist())
    model = SGRegressor(penalty=None).fit(X, y, sample_weight=weights)
    assert model.coef_ == pytest.approx([2]) and model.score(X, y, weights) == pytest.approx(1)
    bad = LAYOUTS[layout](T)
    for call in (
        lambda: model.fit(*bad[:2], sample_weight=bad[2]),
        lambda: model.partial_fit(*bad),
        lambda: model.score(*bad),
        lambda: model.fit(X, y, X_val=bad[0], y_val=bad[1], sample_weight_val=bad[2]),
    ):
        with pytest.raises(ValueError, match=r"cannot be paired.*persist"):
            call()


def test_the_same_on_a_cluster(client):
    for reorder in REORDERINGS.values():
        T = reorder(dd.from_pandas(doubled(), 4))
        with pytest.raises(ValueError, match="persist"):
            SGRegressor().fit(T[["a"]].values, T.y.values)
    T = T.persist()
    assert SGRegressor(penalty=None).fit(T[["a"]].values, T.y.compute()).coef_ == pytest.approx([2])


def test_a_shuffle_that_moves_none_of_the_rows():
    T = dd.from_pandas(doubled(), 4)
    model = SGRegressor(penalty=None).fit(T[["a"]].assign(z=T.k / T.k.nunique()), T.y)
    assert_allclose(model.coef_, [2, 0], atol=1e-6)


def test_an_index_that_dask_has_sorted():
    table = doubled().sample(frac=1, random_state=0)
    lazy, model = dd.from_pandas(table, 4), SGRegressor().fit(table[["a"]], table.y)
    for X, y in ((lazy[["a"]], table.y), (table[["a"]], lazy.y)):
        for call in (model.fit, model.score):
            with pytest.raises(ValueError, match="same index in another order"):
                call(X, y)
    model = SGRegressor(penalty=None).fit(dd.from_pandas(table, 4, sort=False)[["a"]], table.y)
    assert model.coef_ == pytest.approx([2])


def test_blocks_that_differ_from_read_to_read():
    table, rng = doubled(), np.random.default_rng(0)
    T = dd.from_pandas(table, 4).map_partitions(
        lambda part: part.iloc[rng.permutation(len(part))], meta=table
    )
    with pytest.raises(ValueError, match=r"between two reads.*persist"):
        SGRegressor().fit(T[["a"]].values, T.y.values)


@pytest.mark.parametrize(
    "given", [{"solver": "saga"}, {"early_stopping": True, "max_iter": 3, "tol": None}], ids=str
)
def test_a_row_keeps_its_number_after_a_shuffle(given):
    table = doubled(400).assign(y=lambda table: table.y + table.k % 3)
    models = []
    for rows in (table, table[::-1].reset_index(drop=True)):
        T = dd.from_pandas(rows, 2).shuffle("k")
        models.append(SGRegressor(alpha=0.1, random_state=0, **given).fit(T[["a"]], T.y))
    assert_allclose(*map(parameters, models), rtol=1e-9)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_redundant_columns_without_a_penalty(task, standardize):
    X, y = make(task, n=600)
    more = np.column_stack([X, np.full(600, 0.7), X[:, 0], np.zeros(600), np.arange(600) // 200])
    model = estimator(task, penalty=None, standardize=standardize).fit(da.from_array(more, (200, -1)), y)
    plain = np.delete(more, [6, 7, 8], axis=1)
    expected = estimator(task, penalty=None).fit(plain, y)
    assert model.converged_ and not parameters(model)[[6, 8]].any()
    assert_allclose(outputs(model, more), outputs(expected, plain), atol=1e-2)


def test_separable_blocks():
    X, _ = make(n=600)
    with pytest.warns(match="separable"):
        assert not SGClassifier(penalty=None).fit(da.from_array(X, 200), X[:, 0] > 0).converged_


@pytest.mark.parametrize("seed", range(4))
def test_the_only_row_of_a_class_trains(seed):
    X, y = make(n=200)
    X[0, -1], y[0] = 30, 2
    model = SGClassifier(
        early_stopping=True, validation_fraction=0.7, random_state=seed, max_iter=30, tol=None
    )
    assert model.fit(da.from_array(X, 100), y).predict(X[:1]) == 2


def test_partitions_with_columns_in_another_order_and_masked_targets():
    X, y = make("regression", n=200)
    table = pd.DataFrame(X).add_prefix("x")
    parts = [table[:100], table[100:][table.columns[::-1]]]
    lazy = dd.from_delayed(list(map(dask.delayed, parts)), meta=table[:0], verify_meta=False)
    assert_allclose(parameters(SGRegressor().fit(lazy, y)), parameters(SGRegressor().fit(X, y)), atol=1e-6)
    with pytest.raises(ValueError, match="NaN"):
        SGRegressor().fit(da.from_array(X), da.ma.masked_greater(da.from_array(y, 50), 2))


def test_predictions_are_lazy_and_of_the_model_as_it_was():
    X, y, _ = data("regression")
    model, reads = SGRegressor().fit(X, y), []
    lazy = model.predict(blocks(X).map_blocks(lambda block: reads.append(1) or block, meta=X[:0]))
    expected, model.coef_[:] = model.predict(X), 0
    assert not reads and lazy.shape == (240,)
    assert_allclose(lazy.compute(), expected)


@short_budget
@pytest.mark.parametrize("hidden", [(), (5,)])
@pytest.mark.parametrize(
    "solver", [*(name for name in GENERAL if name != "newton"), solvers.Dynamic(rule="norm_test")], ids=str
)
def test_iterates_match_those_in_memory(solver, hidden):
    X, y = make("multiclass", n=60)
    kind = solvers.registry.BY_NAME[solver] if isinstance(solver, str) else solver
    given = {
        "solver": solver,
        "hidden_layer_sizes": hidden,
        "eta0": 0.1,
        "max_iter": 2,
        "tol": None,
        "shuffle": False,
    }
    given |= {"batch_size": 5} if kind.takes_batches else {}
    given |= {"solver": solvers.SVRG(inner_steps=12)} if solver == "svrg" else {}
    given |= {"solver": solvers.TRish(pilot=False), "average": 20} if solver == "trish" else {}
    given |= {"solver": solvers.Dynamic(rule="norm_test")} if solver == "dynamic" else {}
    start = estimator(hidden_layer_sizes=hidden, eta0=1e-9, max_iter=1, tol=None).fit(X, y)
    start = (start.coefs_, start.intercepts_) if hidden else ()
    if hidden and solver == "saga":
        with pytest.raises(ValueError, match="svrg"):
            estimator(**given).fit(da.from_array(X, 20), y)
        return
    model, expected = (estimator(**given).fit(each, y, *start) for each in (da.from_array(X, 20), X))
    assert_allclose(outputs(model, X), outputs(expected, X), atol=1e-7)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("solver", ["saga", "svrg"])
def test_shuffled_sweeps_reach_the_optimum(solver, layout):
    X, y = make("multiclass", n=240, density=0.5)
    model = SGClassifier(solver=solver, alpha=0.02, random_state=0).fit(blocks(X, layout, (100, 140)), y)
    assert model.converged_ and excess(model, X, y) < 1e-6


def test_a_network_with_early_stopping_and_a_stream():
    X, y = make("regression", n=2000)
    lazy, y = da.from_array(X, 500), np.abs(y)
    model = SGRegressor(hidden_layer_sizes=(16,), early_stopping=True, random_state=0).fit(lazy, y)
    assert model.score(lazy, da.from_array(y)) > 0.4 and model.t_ == 1 + 1800 * model.n_iter_
    assert model.set_params(early_stopping=False).partial_fit(lazy, y).score(X, y) > 0.4


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("X", "block 3: Input X contains NaN, first at row 29"),
        ("y", "y contains NaN"),
        ("length", "inconsistent"),
        ("solver", "Dask"),
    ],
)
def test_bad_input_keeps_the_model(fault, message):
    X, y, _ = data("regression")
    model = SGRegressor(solver="scale_free" if fault == "solver" else "auto", max_iter=3, tol=None).fit(X, y)
    before = pickle.dumps(model)
    {"X": X, "y": y}.get(fault, y.copy())[100] = np.nan
    with pytest.raises(ValueError, match=message):
        model.fit(blocks(X), y[1:] if fault == "length" else y)
    assert pickle.dumps(model) == before


def test_rounds_are_few():
    (X, y), reads = make(n=200_000, d=10), []
    lazy = da.from_array(X, (50_000, -1)).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    model = SGClassifier().fit(lazy, y)
    assert len(reads) <= 4 * 15
    assert_allclose(parameters(model), parameters(SGClassifier().fit(X, y)), atol=5e-3)


@pytest.fixture
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_a_worker_that_dies_changes_nothing(client, tmp_path):
    X, y, _ = data("multiclass")

    def read(block):
        with (tmp_path / "reads").open("a") as log:
            log.write(".")
        if (tmp_path / "reads").stat().st_size > 20 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return block

    model = SGClassifier().fit(da.from_array(X, (60, -1)).map_blocks(read, meta=X[:0]), y)
    assert (tmp_path / "died").exists()
    assert_array_equal(model.predict(client.persist(da.from_array(X, 60))).compute(), model.predict(X))
    with dask.config.set(scheduler="threads"):
        assert_array_equal(parameters(model), parameters(SGClassifier().fit(da.from_array(X, (60, -1)), y)))


def test_a_search_under_joblibs_dask_backend(client):
    X, y = make(n=120)
    search = GridSearchCV(SGClassifier(), {"alpha": [1e-3, 1]}, scoring="neg_log_loss", cv=2)
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config("dask"):
        assert_allclose(search.set_params(n_jobs=2).fit(X, y).cv_results_["mean_test_score"], expected)
