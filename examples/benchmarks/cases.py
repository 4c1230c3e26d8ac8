"""The benchmarks' inputs, and how they are timed."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from examples.datasets import Unavailable, load


class Case(NamedTuple):
    name: str
    X: Any
    y: np.ndarray
    regression: bool = False

    def scaler(self) -> Any:
        """The scaler that a user of scikit-learn would put in front."""
        return StandardScaler(with_mean=not sparse.issparse(self.X))

    def tamed(self) -> Any:
        """X with entries within 1, on which one fixed step suits every case."""
        return MaxAbsScaler().fit_transform(self.X)


def synthetic(n: int, d: int, classes: int = 2, dtype: Any = np.float64, per_row: int = 0) -> Case:
    """Gaussian rows, or `per_row` entries in columns of unequal frequency. No classes means regression."""
    rng = np.random.default_rng(n + d)
    if per_row:
        columns = (d * rng.random(n * per_row) ** 3).astype(np.int32)
        starts = np.arange(0, n * per_row + 1, per_row, dtype=np.int32)
        X = sparse.csr_matrix((rng.standard_normal(n * per_row, dtype), columns, starts), (n, d))
        X.sum_duplicates()
    else:
        X = rng.standard_normal((n, d), dtype)
    scores = X @ rng.standard_normal((d, max(1, classes)), dtype) / (per_row or d) ** 0.5
    scores += rng.gumbel(size=scores.shape) / 2
    kind = f"{classes} classes" if classes else "regression"
    name = f"{n:,} x {d:,}, {'CSR, ' if per_row else ''}{np.dtype(dtype).name}, {kind}"
    return Case(name, X, scores.argmax(axis=1) if classes else scores[:, 0], not classes)


def real(name: str) -> Iterator[Case]:
    X, y = load(name)
    if name in ("bodyfat", "california_housing"):
        yield Case(name, X, (y - y.mean()) / y.std(), regression=True)
    elif name == "mnist":
        yield Case("mnist, even/odd", X, y % 2)
        yield Case("mnist, even/odd, float32", X.astype(np.float32), y % 2)
        yield Case("mnist, 10 classes", X, y)
    elif name == "news20":
        X = TfidfTransformer().fit_transform(X)
        yield Case("news20, CSR, 2 classes", X, y < 10)
        yield Case("news20, CSR, 20 classes", X, y)
    else:
        yield Case(name + (", CSR" if sparse.issparse(X) else ""), X, y)
        if name == "a9a":
            yield Case("a9a, CSR", sparse.csr_matrix(X), y)


def cases() -> Iterator[Case]:
    for name in "bodyfat california_housing htru2 ijcnn1_12 cina0 a9a w8a covtype_15120 mnist news20".split():  # noqa: SIM905
        try:
            yield from real(name)
        except Unavailable as reason:
            print(f"Skipped: {reason}")
    yield synthetic(1_000, 10)
    yield synthetic(1_000, 10, classes=3, dtype=np.float32)
    yield synthetic(10_000, 1_000, per_row=20)
    yield synthetic(100_000, 30, classes=0)
    yield synthetic(100_000, 50, classes=5)
    yield synthetic(200_000, 100_000, dtype=np.float32, per_row=50)
    yield synthetic(100_000, 20_000, classes=8, per_row=30)
    yield synthetic(1_000_000, 100)
    yield synthetic(1_000_000, 100, dtype=np.float32)


def race(*calls: Callable[[], Any], budget: float = 1.0) -> list[float]:
    """Return each call's best time. They take turns, so that a noisy moment hits them alike."""
    times: list[list[float]] = [[] for _ in calls]
    for turn in range(50):
        for call, mine in zip(calls, times, strict=True):
            # The first turn may compile. A call that takes seconds needs no repeat.
            if turn < 2 or sum(mine[1:]) < budget:
                start = time.perf_counter()
                call()
                mine.append(time.perf_counter() - start)
    return [min(mine) for mine in times]


def geometric_mean(values: Any) -> np.ndarray:
    return np.exp(np.log(values).mean(axis=0))
