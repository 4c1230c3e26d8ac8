"""Time the default `fit` beside the fastest peer, each at the loosest `tol` that reaches the same gap.

python -m examples.benchmarks.optimum [logistic|others] [pattern that a case's name must contain]

A peer runs in a child process, which is stopped once it is slower than the best peer so far, or than
a cap. If all are stopped, the table shows that as a bound.
"""

import math
import multiprocessing
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.feature_extraction.text import TfidfTransformer

from examples.benchmarks.cases import geometric_mean, race, synthetic
from examples.benchmarks.peers import Task, peers
from examples.datasets import Unavailable, load
from sksg import SGClassifier, SGRegressor, solvers
from sksg.compiling.jit import Kernel

CAP, SECONDS, LEAST_CAP = 20, 5.0, 2.5  # The cap falls, to the least, where it would exceed these seconds.
Data = tuple[Any, np.ndarray]


def correlated(n: int, d: int) -> Data:
    """Each Gaussian column is 0.5 times the one before it, plus noise; labels are logistic."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((d, n))
    for j in range(1, d):
        X[j] += 0.5 * X[j - 1]
    scores = rng.standard_normal(d) @ X * (2 / d**0.5)
    return np.ascontiguousarray(X.T), (scores + rng.logistic(size=n) > 0) * 1


def changed(
    name: str, features: Callable[..., Any] = lambda X: X, labels: Callable[..., Any] = lambda y: y
) -> Any:
    return lambda: (lambda X, y: (features(X), labels(y)))(*load(name))


def tfidf(X: Any) -> Any:
    return TfidfTransformer().fit_transform(X)


def counts() -> Data:
    X, _ = correlated(200_000, 50)
    return X, np.random.default_rng(0).poisson(np.exp(X[:, :10].sum(axis=1) / 8)) * 1.0


SETS: dict[str, Callable[[], Data]] = {
    "a9a": changed("a9a"),
    "a9a, CSR": changed("a9a", sparse.csr_matrix),
    "htru2": changed("htru2"),
    "cina0": changed("cina0"),
    "covtype, binary": changed("covtype_15120", labels=lambda y: y == 2),
    "covtype, 7 classes": changed("covtype_15120"),
    "w8a": changed("w8a"),
    "mnist, even/odd": changed("mnist", labels=lambda y: y % 2),
    "mnist, 10 classes": changed("mnist"),
    "news20, binary": changed("news20", tfidf, lambda y: y < 10),
    "news20, 20 classes": changed("news20", tfidf),
    "2,000,000 x 100": lambda: correlated(2_000_000, 100),
    "20,000 x 5,000": lambda: correlated(20_000, 5_000),
    "1,000,000 x 1,000,000": lambda: synthetic(10**6, 10**6, per_row=30)[1:3],
    "500 x 20": lambda: correlated(500, 20),
    "california_housing": changed("california_housing", labels=lambda y: y / 1e5),
    "200,000 x 50": counts,
}
TABLES = {
    "logistic": [(name, [Task("log_loss", 1e-4), Task("log_loss", 1e-6)]) for name in list(SETS)[:14]],
    "others": [
        ("500 x 20", [Task("log_loss", 1e-4), Task("squared_error", 1e-4)]),
        (
            "california_housing",
            [Task("squared_error", 1e-4), Task("squared_error", 1e-3, 1), Task("poisson", 1e-4)],
        ),
        (
            "200,000 x 50",
            [Task("squared_error", 1e-4), Task("squared_error", 1e-3, 0.5), Task("poisson", 1e-4)],
        ),
        ("a9a", [Task("hinge", 1e-4), Task("log_loss", 1e-4, 1), Task("log_loss", 1e-3, 0.5)]),
        ("htru2", [Task("hinge", 1e-4), Task("log_loss", 1e-4, 1)]),
        ("w8a", [Task("hinge", 1e-4), Task("log_loss", 1e-4, 1), Task("squared_error", 1e-4)]),
        ("mnist, even/odd", [Task("squared_error", 1e-4), Task("squared_error", 1e-3, 1)]),
        ("news20, binary", [Task("hinge", 1e-4), Task("log_loss", 1e-4, 1), Task("squared_error", 1e-4)]),
        ("news20, binary", [Task("squared_error", 1e-3, 0.5)]),
    ],
}


def standard_units(X: Any, scale: np.ndarray) -> tuple[Any, np.ndarray]:
    """Return X over sksg's scales, and its centres. The intercept absorbs those, so any will do."""
    if sparse.issparse(X):
        return sparse.csr_matrix((X.data / scale[X.indices], X.indices, X.indptr), X.shape), 0 * scale
    centre = np.where(np.count_nonzero(X, axis=0) > 2 / 3 * len(X), X.mean(axis=0), 0)
    Z = X - centre
    Z /= scale
    return Z, centre


def objective(task: Task, X: Any, y: np.ndarray, coef: Any, intercept: Any) -> float:
    """The one objective that scores every library. Classes are numbered from 0."""
    coef = np.asarray(coef, float)
    coef = coef.reshape(X.shape[1], -1) if coef.shape[0] == X.shape[1] else coef.T
    z = (X @ coef + np.ravel(intercept)).squeeze()
    if z.ndim == 2:
        losses = special.logsumexp(z, axis=1) - z[np.arange(len(y)), y]
    else:
        losses = {
            "log_loss": lambda: np.logaddexp(0, (1 - 2 * y) * z),
            "hinge": lambda: np.maximum(0, 1 + (1 - 2 * y) * z),
            "squared_error": lambda: (z - y) ** 2 / 2,
            "poisson": lambda: special.kl_div(y, np.exp(z)),
        }[task.loss]()
    ratio = task.l1_ratio
    return losses.mean() + task.alpha * (ratio * np.abs(coef).sum() + (1 - ratio) * (coef**2).sum() / 2)


def attempts(build: Any, X: Any, y: np.ndarray, gap: Any, goal: float, cap: float, pipe: Any) -> None:
    """Tighten `tol` until the goal is met, then send the time. Sends None as a sign of life."""

    def attempt(tol: float) -> tuple[float, float]:
        pipe.send(None)
        start = time.perf_counter()
        model = build(tol).fit(X, y)
        seconds = time.perf_counter() - start
        pipe.send(None)
        return seconds, gap(model)

    for tol in 10.0 ** -np.arange(0 if goal > 1e-4 else 2, 14):
        seconds, reached = attempt(tol)
        if reached <= goal:
            pipe.send(seconds)
            for other in (3 * tol, tol, tol)[: 3 if seconds < 0.5 else 1 if seconds < 3 else 0]:
                seconds, reached = attempt(other)
                pipe.send(seconds if reached <= goal else None)
            return
        if seconds > 0.5 * cap and reached > math.sqrt(goal):
            return


def peer_seconds(*arguments: Any, cap: float) -> float:
    mine, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=attempts, args=(*arguments, cap, theirs))
    child.start()
    theirs.close()
    best = math.inf
    try:
        while mine.poll(cap + 0.15):
            best = min(best, mine.recv() or math.inf)
    except EOFError:
        pass
    child.kill()
    child.join()
    return best


def compare(task: Task, X: Any, y: np.ndarray, standardize: bool) -> tuple[float, float, str, float]:
    """Return sksg's seconds and gap, and the fastest peer's name and seconds."""
    regression = task.loss in ("squared_error", "poisson")
    y = y.astype(float) if regression else np.unique(y, return_inverse=True)[1]
    model = (SGRegressor if regression else SGClassifier)(
        task.loss, alpha=task.alpha, standardize=standardize
    )
    model.set_params(**{"penalty": "elasticnet", "l1_ratio": task.l1_ratio} if task.l1_ratio else {})
    time.sleep(0.2)  # Lets the idle threads of the last product stop spinning.
    start, n_kernels = time.perf_counter(), len(Kernel.dispatchers)
    model.fit(X, y)
    ours = time.perf_counter() - start
    ours = (
        race(lambda: model.fit(X, y), budget=0.3)[0]
        if ours < 1.5 or len(Kernel.dispatchers) > n_kernels
        else ours
    )

    Z, centre, scale, target, unit, middle, scaling = X, 0 * model.coef_.T, 1.0, y, 1.0, 0.0, 0.0
    coef, intercept = model.coef_, model.intercept_
    if standardize:
        # The peer pays for applying the scales, but not for measuring them.
        scale = model.feature_scales_
        (Z, centre), scaling = standard_units(X, scale), race(lambda: standard_units(X, scale), budget=0.1)[0]
        coef, intercept = coef * scale, intercept + coef @ centre
        if task.loss == "poisson":
            target, intercept = y / y.mean(), intercept - np.log(y.mean())
        elif regression:
            unit, middle = y.std(), y.mean()
            target, coef, intercept = (y - middle) / unit, coef / unit, (intercept - middle) / unit
    value, goal = objective(task, Z, target, coef, intercept), 1e-3 if task.loss == "hinge" else 1e-6
    model.set_params(tol=goal / 30, warm_start=isinstance(model.solver_, solvers.Newton))
    exact = model.fit(X, y).history_["objective"][-1]

    def gap(peer: Any) -> float:
        return objective(task, Z, target, peer.coef_, peer.intercept_) / exact - 1

    best, fastest = max(min(CAP * ours, SECONDS), LEAST_CAP * ours), ""
    for name, build in peers(task, X.shape, len(model.intercept_), sparse.issparse(X)).items():
        if name == "skglm":  # It compiles in every process.
            build(1e-2).fit(Z[:: len(y) // 200, :20], target[:: len(y) // 200])
        if (
            seconds := peer_seconds(build, Z, target, gap, goal, cap=max(best - scaling, 0)) + scaling
        ) < best:
            best, fastest = seconds, name
    return ours, value / exact - 1, fastest, best


def cell(ours: float, gap: float, peer: str, best: float) -> str:
    ratio = f"{peer} | {best / ours:.1f}" if peer else f"none | >{best / ours:.1f}"
    return f"{1e3 * ours:.{1 if ours < 0.1 else 0}f} | {max(gap, 0):.0e} | {ratio}"


def rows(table: str, only: str) -> Iterator[list[float]]:
    for name, tasks in TABLES[table]:
        try:
            X, y = SETS[name]() if re.search(only, name) else (None, None)
        except Unavailable as reason:
            print(f"Skipped: {reason}")
            continue
        for task in tasks if X is not None else ():
            results = [compare(task, X, y, standardize) for standardize in (False, True)]
            kind = (
                ""
                if table == "logistic"
                else f"{task.loss}{ {0: '', 1: ', L1'}.get(task.l1_ratio, ', elastic net') }, "
            )
            cells = [cell(*result) for result in results]
            print(f"| {name} | {kind}{task.alpha:.0e} |", " | ".join(cells), "|", flush=True)
            yield [best / ours for ours, _, _, best in results]


def main(table: str = "logistic", only: str = "") -> None:
    print("| Case | Task | Raw: ms | Gap | Fastest peer | Ratio | Default: ms | Gap | Fastest peer | Ratio |")
    print("|---|---" + "|--:|--:|---|--:" * 2 + "|")
    ratios = list(rows(table, only))
    for label, (raw, default) in (
        ("Geometric mean", geometric_mean(ratios)),
        ("Least", np.min(ratios, axis=0)),
    ):
        print(f"| **{label}** | | | | | {raw:.1f} | | | | {default:.1f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
