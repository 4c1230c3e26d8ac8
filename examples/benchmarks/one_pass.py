"""Test loss after one shuffled pass over raw data, above that of the batch optimum, beside other libraries.

python -m examples.benchmarks.one_pass [pattern that a case's name must contain]

Every library has its default settings. Vowpal Wabbit and river are left out if not installed.
"""

import re
import sys
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.model_selection import train_test_split

from examples.datasets import Unavailable, load
from sksg import SGClassifier, SGRegressor

RIVER_ENTRIES = 3_000_000  # River is left out beyond this many stored entries times classes.


class Split(NamedTuple):
    X: Any
    X_test: Any
    y: np.ndarray
    y_test: np.ndarray
    n_classes: int
    """0 for regression."""

    def loss(self, predicted: np.ndarray) -> float:
        if not self.n_classes:
            return float(np.mean((predicted - self.y_test) ** 2))
        return float(-np.log(predicted[np.arange(len(predicted)), self.y_test].clip(1e-15)).mean())


def hashed(X: Any, bits: int = 18) -> Any:
    places = np.random.default_rng(0).integers(2**bits, size=X.shape[1])
    X = sparse.csr_matrix((X.data, places[X.indices], X.indptr), (X.shape[0], 2**bits), copy=True)
    X.sum_duplicates()
    return X


def splits(only: str) -> Iterator[tuple[str, Split]]:
    names = "a9a htru2 cina0 ijcnn1_12 w8a covtype_15120 mnist news20 bodyfat california_housing"
    for name in names.split():
        try:
            X, y = load(name)
        except Unavailable as reason:
            print(f"Skipped: {reason}")
            continue
        variants = {name: (X, y)}
        if name in ("covtype_15120", "mnist"):
            variants[f"{name}, binary"] = X, y % 2
        if name == "news20":
            variants = {
                name: (X, y),
                "news20, hashed": (hashed(X), y),
                "news20, hashed, binary": (hashed(X), y < 10),
            }
        for label, (X, y) in variants.items():
            if re.search(only, label):
                regression = name in ("bodyfat", "california_housing")
                y = y.astype(float) if regression else np.unique(y, return_inverse=True)[1]
                yield label, Split(*train_test_split(X, y, random_state=0), 0 if regression else y.max() + 1)


def outputs(model: Any, split: Split) -> np.ndarray:
    return model.predict_proba(split.X_test) if split.n_classes else model.predict(split.X_test)


def batch(split: Split) -> np.ndarray:
    return outputs((SGClassifier if split.n_classes else SGRegressor)(tol=1e-4).fit(split.X, split.y), split)


def streamed(model: Any, split: Split) -> np.ndarray:
    classes = {"classes": range(split.n_classes)} if split.n_classes else {}
    return outputs(model.set_params(shuffle=False).partial_fit(split.X, split.y, **classes), split)


def ours(split: Split) -> np.ndarray:
    return streamed(SGClassifier() if split.n_classes else SGRegressor(), split)


def scikit_learn(split: Split) -> np.ndarray:
    return streamed(SGDClassifier("log_loss") if split.n_classes else SGDRegressor(), split)


def entries(X: Any) -> Iterator[dict[int, float]]:
    X = sparse.csr_matrix(X)
    for start, end in zip(X.indptr, X.indptr[1:], strict=False):
        yield dict(zip(X.indices[start:end].tolist(), X.data[start:end].tolist(), strict=True))


def vowpal_wabbit(split: Split) -> np.ndarray:
    from vowpalwabbit import Workspace

    def text(row: dict[int, float]) -> str:
        return "| " + " ".join(f"{j}:{value:.7g}" for j, value in row.items())

    k = split.n_classes
    # Enough bits that its own hashing adds no collisions.
    task = {0: "", 2: "--loss_function logistic --link logistic"}.get(
        k, f"--oaa {k} --loss_function logistic --probabilities"
    )
    model = Workspace(f"--quiet -b 24 {task}")
    for row, y in zip(entries(split.X), split.y.tolist(), strict=True):
        model.learn(f"{y if not k else 2 * y - 1 if k == 2 else y + 1} {text(row)}")
    predicted = np.array([model.predict(text(row)) for row in entries(split.X_test)])
    return np.column_stack([1 - predicted, predicted]) if k == 2 else predicted


def river(split: Split) -> np.ndarray:
    """With river's own scaler in front, as its manual advises; without centring on sparse data."""
    from river import linear_model, preprocessing

    k = split.n_classes
    if sparse.csr_matrix(split.X).nnz * max(k - 1, 1) > RIVER_ENTRIES:
        return np.full((len(split.y_test), k), np.nan)
    kind = {0: linear_model.LinearRegression, 2: linear_model.LogisticRegression}.get(
        k, linear_model.SoftmaxRegression
    )
    is_sparse = sparse.issparse(split.X)
    model = (preprocessing.MaxAbsScaler() if is_sparse else preprocessing.StandardScaler()) | kind()

    def rows(X: Any) -> Iterator[dict[int, float]]:
        return entries(X) if is_sparse else (dict(enumerate(row)) for row in X.tolist())

    for row, y in zip(rows(split.X), split.y.tolist(), strict=True):
        model.learn_one(row, y)
    if not k:
        return np.array([model.predict_one(row) for row in rows(split.X_test)])
    return np.array([[p[c] for c in range(k)] for p in map(model.predict_proba_one, rows(split.X_test))])


def main(only: str = "") -> None:
    methods = {"sksg": ours, "Vowpal Wabbit": vowpal_wabbit, "river": river, "scikit-learn": scikit_learn}
    missing = {"Vowpal Wabbit": not find_spec("vowpalwabbit"), "river": not find_spec("river")}
    methods = {name: method for name, method in methods.items() if not missing.get(name)}

    def show(name: str, best: str, excesses: Any) -> None:
        cells = ("not run" if np.isnan(e) else "over 100x" if e > 100 else f"{e:+.1%}" for e in excesses)
        print(f"| {name} | {best} |", " | ".join(cells), "|", flush=True)

    print("| Data | Batch loss |", " | ".join(methods), "|\n|---" + "|--:" * (len(methods) + 1) + "|")
    table = []
    for name, split in splits(only):
        best = split.loss(batch(split))
        table.append([split.loss(method(split)) / best - 1 for method in methods.values()])
        show(name, f"{best:.4g}", table[-1])
    show("**Mean**", "", np.nanmean(table, axis=0))
    show("**Median**", "", np.nanmedian(table, axis=0))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
