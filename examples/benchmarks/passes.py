"""Time `fit` beside scikit-learn: one thread, the same loss, step and number of epochs.

python -m examples.benchmarks.passes [sgd|saga|solvers] [text that a case's name must contain]
"""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, SGDClassifier, SGDRegressor
from threadpoolctl import threadpool_limits

from examples.benchmarks.cases import Case, cases, geometric_mean, race
from sksg import SGClassifier, SGRegressor

EPOCHS, STEP, ALPHA = 10, 1e-3, 1e-4
SHARED = {"max_iter": EPOCHS, "tol": None, "alpha": ALPHA, "random_state": 0}
SOLVERS = ("sgd", "gd", "dynamic", "saga", "svrg", "sarah", "adagrad", "adam")


def ours(case: Case, **parameters: Any) -> Any:
    return (SGRegressor if case.regression else SGClassifier)(eta0=STEP, **SHARED, **parameters)


def speed_ups(case: Case, peer: Any, **parameters: Any) -> list[float]:
    """Return the speed-up without scaling, and that of the built-in scaler over StandardScaler."""
    tamed = case.tamed()
    raw, raw_peer, scaled, scaled_peer = race(
        lambda: ours(case, standardize=False, **parameters).fit(tamed, case.y),
        lambda: peer.fit(tamed, case.y),
        lambda: ours(case, **parameters).fit(case.X, case.y),
        lambda: peer.fit(case.scaler().fit_transform(case.X), case.y),
        budget=0.3,
    )
    return [raw_peer / raw, scaled_peer / scaled]


def sgd(case: Case) -> list[float]:
    kind = SGDRegressor if case.regression else SGDClassifier
    smooth, kinked = ("squared_error", "epsilon_insensitive") if case.regression else ("log_loss", "hinge")
    return [
        ratio
        for loss in (smooth, kinked)
        for ratio in speed_ups(case, kind(loss, learning_rate="constant", eta0=STEP, **SHARED), loss=loss)
    ]


def saga(case: Case) -> list[float]:
    if case.regression:
        return []
    peer = LogisticRegression(solver="saga", alpha=ALPHA * len(case.y), max_iter=EPOCHS, tol=0)
    return speed_ups(case, peer, solver="saga")


def solvers(case: Case) -> list[float]:
    """Return each solver's time per pass over that of `sgd`."""
    tamed, models = case.tamed(), [ours(case, solver=name, standardize=False) for name in SOLVERS]
    times = race(*(lambda model=model: model.fit(tamed, case.y) for model in models), budget=0.2)
    per_pass = np.divide(times, [model.history_["passes"][-1] for model in models])
    return list(per_pass[1:] / per_pass[0])


TABLES: dict[str, tuple[Callable[[Case], list[float]], tuple[str, ...]]] = {
    "sgd": (sgd, ("smooth loss", "with scaling", "kinked loss", "with scaling")),
    "saga": (saga, ("saga", "with scaling")),
    "solvers": (solvers, SOLVERS[1:]),
}


def main(table: str = "sgd", only: str = "") -> None:
    measure, header = TABLES[table]

    def show(name: str, ratios: Any) -> None:
        print("|", name, "|", " | ".join(f"{ratio:.1f}" for ratio in ratios), "|", flush=True)

    print("| Case |", " | ".join(header), "|\n|---" + "|--:" * len(header) + "|")
    rows = []
    for case in cases():
        if only in case.name and (ratios := measure(case)):
            rows.append(ratios)
            show(case.name, ratios)
    show("**Geometric mean**", geometric_mean(rows))
    show("**Least**", np.min(rows, axis=0))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main(*sys.argv[1:])
