"""Time every solver on every family of loss, penalty, layout and dtype, at three sizes, on one thread.

python -m examples.benchmarks.survey [a CSV file for all the timings] [solvers...]

A named solver's `fit` runs three epochs, and is set beside scikit-learn's SGD pass for pass. `auto`
runs to the optimum, beside scikit-learn's SGD with its default `tol`, which stops short of it.
"""

import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor
from threadpoolctl import threadpool_limits

from examples.benchmarks.cases import geometric_mean
from sksg import SGClassifier, SGRegressor, solvers
from sksg.compiling.jit import Kernel

SIZES, EPOCHS = (100, 8_000, 80_000), 3
# Our loss, the nearest in scikit-learn, and the number of classes.
TASKS = {
    "logistic": ("log_loss", "log_loss", 2),
    "softmax": ("log_loss", "log_loss", 6),
    "hinge": ("hinge", "hinge", 2),
    "squares": ("squared_error", "squared_error", 0),
    "quantile": ("quantile", "epsilon_insensitive", 0),
    "poisson": ("poisson", "huber", 0),
}


def inputs(n: int, layout: str, dtype: str, task: str) -> tuple[Any, np.ndarray]:
    """Correlated, heavy-tailed columns; or counts of 30 words from a Zipf vocabulary."""
    rng, classes = np.random.default_rng(7), TASKS[task][2]
    if layout == "dense":
        X = rng.standard_t(6, (n, 37)) + rng.standard_normal((n, 1))
    else:
        words = rng.permutation(12_000)[rng.zipf(1.15, 30 * n) % 12_000].astype(np.int32)
        X = sparse.csr_matrix((np.ones(30 * n), words, np.arange(n + 1) * 30), (n, 12_000))
        X.sum_duplicates()
    scores = X @ rng.standard_normal((X.shape[1], max(1, classes)))
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0) + rng.gumbel(size=scores.shape) / 2
    y = scores.argmax(axis=1) if classes else scores[:, 0]
    return X.astype(dtype), rng.poisson(np.exp(y / 2)) if task == "poisson" else y


def best_time(call: Callable[[], Any]) -> float:
    """A call that meets a new kernel does not count."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.02:
        kernels, start = len(Kernel.dispatchers), time.perf_counter()
        call()
        times += [time.perf_counter() - start] * (kernels == len(Kernel.dispatchers))
    return min(times)


def peak_bytes(call: Callable[[], Any]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def timings(model: Any, X: Any, y: np.ndarray, classes: int) -> dict[str, float]:
    """`partial_fit` takes a second chunk."""
    known = {"classes": np.arange(classes)} if classes else {}
    found = {"fit": best_time(lambda: model.fit(X, y))}
    found["passes"] = model.history_["passes"][-1] if hasattr(model, "history_") else EPOCHS
    found["converged"] = getattr(model, "converged_", False)
    found["predict"] = best_time(lambda: model.predict(X))
    stream = type(model)(**model.get_params()).partial_fit(X[:500], y[:500], **known)
    return found | {"partial_fit": best_time(lambda: stream.partial_fit(X, y))}


def rows(names: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    for layout, dtype, task, n in product(("dense", "CSR"), ("float64", "float32"), TASKS, SIZES):
        (X, y), (loss, nearest, classes) = inputs(n, layout, dtype, task), TASKS[task]
        ours, theirs = (SGClassifier, SGDClassifier) if classes else (SGRegressor, SGDRegressor)
        for penalty in ("l2", "elasticnet" if dtype == "float64" else "l1"):
            shared = {"penalty": penalty, "alpha": 1e-4, "random_state": 0}
            brief = {"max_iter": EPOCHS, "tol": None}
            peers = [timings(theirs(nearest, **shared, **given), X, y, classes) for given in (brief, {})]
            for name in names:
                model = ours(loss, solver=name, **shared, **({} if name == "auto" else brief))
                try:
                    found = timings(model, X, y, classes)
                except ValueError as error:
                    if "cannot use" in str(error):
                        continue
                    raise
                if name != "auto" and task == "softmax":
                    found["bytes"] = peak_bytes(lambda model=model, X=X, y=y: model.fit(X, y))
                case = {"solver": name, "task": task, "penalty": penalty, "layout": layout, "dtype": dtype}
                yield case | found | {"rows": n} | {f"peer_{k}": v for k, v in peers[name == "auto"].items()}


def main(path: str = "survey.csv", *names: str) -> None:
    table = pd.DataFrame(rows(names or ("auto", *solvers.registry.BY_NAME)))
    table.to_csv(path, index=False)
    calls = ["fit", "partial_fit", "predict"]
    ratios = table[["solver", "layout", "rows"]].assign(**{c: table[f"peer_{c}"] / table[c] for c in calls})
    ratios["fit"] *= np.where(table.solver == "auto", 1, table.passes / EPOCHS)
    summary = ratios.pivot_table(calls[:2], "solver", ["layout", "rows"], geometric_mean)
    print(summary.round(1).to_string(), "\n")
    print(ratios.pivot_table("predict", "layout", "rows", geometric_mean).round(1).to_string(), "\n")
    by_size = table.assign(per_pass=table.fit / table.passes).set_index(["rows", *table.columns[:5]])
    measures = by_size.filter(["per_pass", "partial_fit", "predict", "bytes"])
    print("Growth with ten times the rows:")
    print((measures.loc[SIZES[2]] / measures.loc[SIZES[1]]).agg(["median", "max"]).round(1).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main(*sys.argv[1:])
