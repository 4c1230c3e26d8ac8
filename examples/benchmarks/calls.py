"""Time `partial_fit` and prediction beside scikit-learn, with default settings but for the log loss.

python -m examples.benchmarks.calls
"""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression, SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from examples.benchmarks.cases import race, synthetic
from sksg import SGClassifier, SGRegressor

Chunks = list[tuple[Any, np.ndarray]]


def chunks_of(X: Any, y: np.ndarray, size: int) -> Chunks:
    return [
        (X[start : start + size], y[start : start + size])
        for start in range(0, min(len(y), 2000 * size), size)
    ]


def show(name: str, actions: list[Callable[[Any, Any], Any]], chunks: Chunks, calls: int) -> None:
    """Print the time of one call of the first action, and how many times as long the second takes."""

    def runner(action: Callable[[Any, Any], Any]) -> Callable[[], None]:
        coming = cycle(chunks)

        def run() -> None:
            for chunk in islice(coming, calls):
                action(*chunk)

        return run

    ours, theirs = race(*map(runner, actions), budget=0.3)
    print(
        f"| {name} | {1e6 * ours / calls:,.1f} | {1e6 * theirs / calls:,.1f} | {theirs / ours:.1f} |",
        flush=True,
    )


def started(chunks: Chunks, classes: int) -> list[Any]:
    if not classes:
        return [model.partial_fit(*chunks[0]) for model in (SGRegressor(), SGDRegressor())]
    return [
        model.partial_fit(*chunks[0], classes=range(classes))
        for model in (SGClassifier(), SGDClassifier("log_loss"))
    ]


def learning(name: str, chunks: Chunks, classes: int = 2) -> list[Any]:
    models = started(chunks, classes)
    show(
        f"`partial_fit`, {name}",
        [model.partial_fit for model in models],
        chunks,
        max(1, 200 // len(chunks[0][1])),
    )
    return models


def predicting(name: str, models: list[Any], chunks: Chunks) -> None:
    for method in ("predict", "predict_proba"):
        actions = [lambda X, _, model=model, method=method: getattr(model, method)(X) for model in models]
        show(f"`{method}`, {name}", actions, chunks, max(1, 200 // len(chunks[0][1])))


def hashed_rows(bits: int) -> Chunks:
    """Rows of 50 words from a Zipf vocabulary."""
    rng = np.random.default_rng(0)
    words = [
        np.unique(rng.zipf(1.2, 70) % 10**6 * 2654435761 % 2**bits).astype(np.int32) for _ in range(2000)
    ]
    rows = [sparse.csr_matrix((np.ones(len(w)), w, [0, len(w)]), (1, 2**bits)) for w in words]
    return [(row, rng.integers(2, size=1)) for row in rows]


def main() -> None:
    print("| Call | sksg, µs | Peer, µs | Ratio |\n|---|--:|--:|--:|")
    _, X, y, _ = synthetic(200_000, 50)
    rows, frames = chunks_of(X, y, 1), chunks_of(pd.DataFrame(X).add_prefix("x"), y, 1)[:200]
    predicting("1 row of a stream", learning("1 row", rows), rows)
    learning("1 row, regression", chunks_of(X, X[:, 0] + y, 1), 0)
    predicting("1-row DataFrame", learning("1-row DataFrame", frames), frames)
    for size in (32, 1000, 100_000):
        learning(f"{size:,} rows", chunks_of(X, y, size))
    learning("1,000 rows, regression", chunks_of(X, X[:, 0] + y, 1000), 0)
    learning("1,000 rows, 10 classes", chunks_of(*synthetic(50_000, 50, 10)[1:3], 1000), 10)
    learning("1,000 CSR rows", chunks_of(*synthetic(50_000, 100_000, per_row=50)[1:3], 1000))
    for bits in (12, 24):
        chunks = hashed_rows(bits)
        actions = [
            lambda X, y, model=model: model.partial_fit(X, y).predict(X) for model in started(chunks, 2)
        ]
        for chunk in chunks:
            actions[0](*chunk)
        show(f"`partial_fit` and `predict`, 1 hashed row of 2^{bits}", actions, chunks, 20)
    if find_spec("river"):
        from river.linear_model import LogisticRegression as River

        model, other = started(rows, 2)[0], River()
        both = [((X, dict(enumerate(X[0].tolist()))), (y, bool(y[0]))) for X, y in rows]
        actions = [lambda X, y: model.partial_fit(X[0], y[0]), lambda X, y: other.learn_one(X[1], y[1])]
        show("`partial_fit`, 1 row, beside river's `learn_one`", actions, both, 200)

    for classes, per_row in ((2, 0), (10, 0), (10, 20)):
        _, X, y, _ = synthetic(200_000, 5000 if per_row else 50, classes, per_row=per_row)
        models = [model.fit(X[:2000], y[:2000]) for model in (SGClassifier(), LogisticRegression())]
        for size in (1, 1000, 200_000):
            predicting(
                f"{size:,} x {X.shape[1]:,}{' CSR' * bool(per_row)}, {classes} classes",
                models,
                chunks_of(X, y, size),
            )

    _, X, y, _ = synthetic(20_000, 50)
    shared, grid = {"max_iter": 5, "tol": None, "learning_rate": "constant"}, {"eta0": [1e-4, 1e-3, 1e-2]}
    searches = [GridSearchCV(kind("log_loss", **shared), grid) for kind in (SGClassifier, SGDClassifier)]
    show("`GridSearchCV` over `eta0`, 20,000 rows", [search.fit for search in searches], [(X, y)], 1)
    models = SGClassifier(alpha=1 / len(y)), LogisticRegression()  # The same objective.
    pipelines = [make_pipeline(StandardScaler(), model) for model in models]
    show("A pipeline's `fit`, 20,000 rows", [pipeline.fit for pipeline in pipelines], [(X, y)], 1)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
