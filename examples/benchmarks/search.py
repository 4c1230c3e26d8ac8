"""Time a search over `eta0` on a9a beside scikit-learn's SGD.

python -m examples.benchmarks.search
"""

import warnings
from functools import partial
from itertools import product

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV

from examples.benchmarks.cases import race
from examples.datasets import load
from sksg import SGClassifier


def search(kind: type, epochs: int, n_jobs: int, seed: int = 0) -> GridSearchCV:
    model = kind(
        "log_loss", alpha=1e-4, learning_rate="constant", max_iter=epochs, tol=None, random_state=seed
    )
    return GridSearchCV(model, {"eta0": np.logspace(-4, -0.5, 8)}, cv=5, n_jobs=n_jobs)


def main() -> None:
    (X, y), kinds = load("a9a"), (SGClassifier, SGDClassifier)
    layouts = {"dense": X, "CSR": sparse.csr_matrix(X)}
    print("| a9a | Epochs | `n_jobs=1` | `n_jobs=2` |\n|---|--:|--:|--:|")
    for (name, data), epochs in product(layouts.items(), (5, 20)):
        times = [
            race(*(partial(search(kind, epochs, n_jobs).fit, data, y) for kind in kinds), budget=2)
            for n_jobs in (1, 2)
        ]
        print(f"| {name} | {epochs} |", " | ".join(f"{theirs / ours:.1f}" for ours, theirs in times), "|")
    for kind in kinds:
        scores = [search(kind, 20, 2, seed).fit(X, y).best_score_ for seed in range(5)]
        print(f"{kind.__name__}: best score {np.mean(scores):.4f}, deviation {np.std(scores):.4f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
