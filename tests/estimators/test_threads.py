"""One estimator in several threads, and the thread limits that calls leave behind."""

import copy
import multiprocessing
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

from sksg import SGClassifier, SGRegressor, solvers
from sksg.backends.cpu.rows import blas
from tests.samples import NAMES, estimator, make, outputs, short_budget


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def read_while_writing(write, readers):
    """Return what each reader saw, in a thread of its own, while `write` ran."""
    done = threading.Event()

    def keep_reading(read):
        seen = [read()]
        while not done.wait(1e-4):
            seen.append(read())
        return seen

    with ThreadPoolExecutor(len(readers)) as pool:
        futures = [pool.submit(keep_reading, read) for read in readers]
        try:
            write()
        finally:
            done.set()
        return [future.result() for future in futures]


def is_among(found, candidates):
    return any(
        np.shape(found) == np.shape(each) and np.allclose(found, each, 0, 1e-12) for each in candidates
    )


@short_budget
@pytest.mark.parametrize(
    "given", [*({"solver": name} for name in NAMES), {"hidden_layer_sizes": (3,)}], ids=str
)
def test_readers_see_a_whole_model_and_change_nothing(given):
    X, y = make("multiclass", n=200)
    readers = [
        lambda model: model.decision_function(X[:2]),
        lambda model: model.predict(X),
        lambda model: model.predict_proba(X),
        lambda model: model.predict_log_proba(X[:1]),
        lambda model: model.score(X, y),
        lambda model: model.coefs_[-1] if "hidden_layer_sizes" in given else model.coef_,
        lambda model: model.history_["objective"],
        lambda model: model.t_,
        lambda model: outputs(pickle.loads(pickle.dumps(model)), X),
        lambda model: outputs(copy.deepcopy(model), X),
    ]
    calls = [("partial_fit", X[y != 1][k::4], y[y != 1][k::4]) for k in range(4)]
    calls += [("partial_fit", X[k::8], y[k::8], [0, 1, 2]) for k in range(8)] + [("fit", X, y)]
    calls += [("partial_fit", X[k::8], y[k::8]) for k in range(8)]
    busy = estimator(max_iter=2, tol=None, **given).partial_fit(X[y != 1], y[y != 1], classes=[0, 2])
    states = [copy.deepcopy(busy)]
    for name, *arguments in calls:
        states.append(getattr(copy.deepcopy(states[-1]), name)(*arguments))

    seen = read_while_writing(
        lambda: [getattr(busy, name)(*arguments) for name, *arguments in calls],
        [lambda read=read: read(busy) for read in readers],
    )
    assert_array_equal(outputs(busy, X), outputs(states[-1], X))
    for read, results in zip(readers, seen, strict=True):
        candidates = list(map(read, states))
        assert all(is_among(result, candidates) for result in results)


def test_serving_a_hashed_stream_while_its_table_grows():
    rng, width = np.random.default_rng(0), 2**22

    def rows(n):
        columns = np.sort(rng.integers(width // 8, size=(n, 8)) + np.arange(8) * (width // 8)).ravel()
        return sparse.csr_array((np.ones(8 * n), columns, np.arange(n + 1) * 8), (n, width))

    queries, chunks = rows(100_000), [(rows(2**k), rng.normal(size=2**k)) for k in range(1, 16)]
    busy, quiet = (SGRegressor(random_state=0).partial_fit(*chunks[0]) for _ in range(2))
    candidates = [quiet.predict(queries)] + [quiet.partial_fit(*chunk).predict(queries) for chunk in chunks]
    (seen,) = read_while_writing(
        lambda: [busy.partial_fit(*chunk) for chunk in chunks], [lambda: busy.predict(queries)]
    )
    assert all(is_among(result, candidates) for result in seen)


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_writers_take_turns(solver):
    X, y = make("regression")
    busy, quiet = (SGRegressor(solver=solver, random_state=0) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: busy.partial_fit(X, y), range(200)))
    for _ in range(200):
        quiet.partial_fit(X, y)
    assert_array_equal(busy.coef_, quiet.coef_)


@pytest.mark.parametrize("change", [lambda m: m.set_params(alpha=0.5), lambda m: setattr(m, "alpha", 0.5)])
def test_a_fit_holds_up_changes_but_no_reader(change):
    started, may_end = threading.Event(), threading.Event()

    class Slow(solvers.GD):
        def epochs(self, problem, run):
            started.set()
            may_end.wait(60)
            return super().epochs(problem, run)

    X, y = make("regression")
    model = SGRegressor().partial_fit(X, y).set_params(solver=Slow())
    before = model.predict(X)
    with ThreadPoolExecutor(2) as pool:
        fit = pool.submit(model.fit, X, -y)
        started.wait(60)
        changed = pool.submit(change, model)
        during = model.predict(X), copy.copy(model).predict(X), X @ model.coef_ + model.intercept_
        may_end.set()
        fit.result(), changed.result()
    assert_allclose(during, [before] * 3, atol=1e-12)
    assert model.alpha == 0.5 and model.score(X, -y) > 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_waits_for_no_thread_of_its_parent():
    X, y = make("regression")
    model = SGRegressor().partial_fit(X, y).partial_fit(X, y)
    model.predict(X[:1])
    with ThreadPoolExecutor(1) as writer:
        writer.submit(model._locks.table.acquire).result()
        child = multiprocessing.get_context("fork").Process(target=model.predict, args=(X[:1],), daemon=True)
        child.start()
        child.join(60)
    assert child.exitcode == 0


def blas_limits():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture
def two_threads():
    """Set the limit from a thread that ends, so that no thread owns it."""
    OpenBLASController.clear_controlling_thread(force=True)
    in_another_thread(lambda: threadpool_limits(2))
    yield
    threadpool_limits(1)


@pytest.mark.parametrize(
    "given", [{}, {"hidden_layer_sizes": (4,), "n_jobs": 1, "max_iter": 2, "tol": None}], ids=str
)
def test_fits_in_threads_leave_the_limits_as_they_were(given, two_threads):
    X, y = make(n=20000, d=20)
    with joblib.parallel_config("threading"):
        for _ in range(3):
            cross_val_score(SGClassifier(**given), X, y, n_jobs=2)
            assert blas_limits() == {2}


def test_another_thread_can_set_limits_after_a_fit(two_threads):
    def limited():
        with threadpool_limits(1):
            return blas_limits(), blas.thread_count(None)

    with ThreadPoolExecutor(1) as still_alive:
        still_alive.submit(SGClassifier().fit, *make()).result()
        assert in_another_thread(limited) == ({1}, 1) and blas_limits() == {2}


def test_kernels_keep_the_users_threads_while_blas_has_one(two_threads):
    with blas.serial_blas():
        assert blas_limits() == {1}
        assert (
            blas.thread_count(None)
            == in_another_thread(lambda: blas.thread_count(None))
            == min(2, blas.cores())
        )


def test_a_joblib_worker_keeps_to_its_share_without_a_known_blas():
    def count():
        blas._libraries, blas.cores = list, lambda: 64
        return blas.thread_count(None)

    with joblib.parallel_config("loky", inner_max_num_threads=3):
        assert joblib.Parallel(2)([joblib.delayed(count)()]) == [3]
