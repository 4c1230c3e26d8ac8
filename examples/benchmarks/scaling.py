"""The default fit on Dask: beside memory and dask-ml, and on Parquet files that exceed the workers' memory.

python -m examples.benchmarks.scaling [blocks|parquet]
"""

import resource
import sys
import tempfile
import time
import warnings
from importlib.util import find_spec

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from examples.benchmarks.cases import race
from sksg import SGClassifier

WIDTH, ALPHA = 50, 1e-4


def block(k, rows):
    """Return correlated Gaussian features, and logistic labels."""
    rng = np.random.default_rng(k)
    X = rng.standard_normal((rows, WIDTH))
    X[:, 1:] += 0.5 * X[:, :-1]
    return X, (X @ np.cos(np.arange(WIDTH)) / 4 + rng.logistic(size=rows) > 0) * 1.0


def blocks(n_blocks=20, rows=500_000):
    X, y = np.empty((n_blocks * rows, WIDTH)), np.empty(n_blocks * rows)
    for k in range(n_blocks):
        X[k * rows : (k + 1) * rows], y[k * rows : (k + 1) * rows] = block(k, rows)
    parts = (
        [
            da.from_delayed(dask.delayed(part, pure=False), part.shape, float)
            for part in np.split(each, n_blocks)
        ]
        for each in (X, y)
    )
    lazy_X, lazy_y = dask.persist(*map(da.concatenate, parts))
    model, reads = SGClassifier(alpha=ALPHA, standardize=False), []
    in_memory, on_blocks = race(lambda: model.fit(X, y), lambda: model.fit(lazy_X, lazy_y), budget=0)
    model.fit(lazy_X.map_blocks(lambda part: reads.append(1) or part, meta=X[:0]), lazy_y)
    print(f"In memory {in_memory:.2f} s; on blocks {on_blocks:.2f} s, in {len(reads) / n_blocks:g} rounds")

    def objective(coef, intercept):
        return np.logaddexp(0, (1 - 2 * y) * (X @ np.ravel(coef) + intercept)).mean() + ALPHA / 2 * np.sum(
            coef**2
        )

    best = objective(model.coef_, model.intercept_)
    for solver, iterations in (("lbfgs", 8), ("lbfgs", 12), ("newton", 4)) if find_spec("dask_ml") else ():
        from dask_ml.linear_model import LogisticRegression

        start = time.perf_counter()
        peer = LogisticRegression(solver=solver, C=1 / (ALPHA * len(y)), max_iter=iterations, tol=0).fit(
            lazy_X, lazy_y
        )
        seconds, gap = time.perf_counter() - start, objective(peer.coef_, peer.intercept_) / best - 1
        print(f"dask-ml, {iterations} steps of {solver}: {seconds / on_blocks:.1f}x the time, gap {gap:.0e}")


def frame(k, rows):
    X, y = block(k, rows)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def parquet(limit=600e6, rows=50_000):
    n_blocks = int(4 * 2 * limit / (rows * WIDTH * 8))
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": limit, "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
    ):
        dd.from_map(frame, range(n_blocks), args=[rows]).to_parquet(
            folder, compression=None, use_dictionary=False
        )
        table, start = dd.read_parquet(folder), time.perf_counter()
        model = SGClassifier().fit(table.drop(columns="y"), table["y"])
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
    print(
        f"{n_blocks * rows * WIDTH * 8 / 1e9:.1f} GB on 2 workers of {limit / 1e6:.0f} MB: "
        f"{time.perf_counter() - start:.0f} s"
    )
    print(
        f"converged: {model.converged_}, gap {model.optimality_:.0e}, "
        f"peak per worker {max(peaks.values()) / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"blocks": blocks, "parquet": parquet}[(sys.argv[1:] or ["blocks"])[0]]()
