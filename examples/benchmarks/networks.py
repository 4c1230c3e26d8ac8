"""Networks beside scikit-learn's MLP and, if it is installed, an eager PyTorch loop.

python -m examples.benchmarks.networks [epochs|default] [seeds]
"""

import sys
import time
import warnings
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

from examples.benchmarks.cases import geometric_mean
from examples.datasets import load
from sksg import SGClassifier, SGRegressor

SHAPES = [("mnist", (100,)), ("mnist", (256, 128)), ("california_housing", (64, 64)), ("news20", (64,))]


def prepared(name):
    """Return float32 data in the units that scikit-learn's MLP needs."""
    X, y = load(name)
    if name == "california_housing":
        return StandardScaler().fit_transform(X).astype(np.float32), ((y - y.mean()) / y.std()).astype(
            np.float32
        )
    return (TfidfTransformer().fit_transform(X) if name == "news20" else X / 255).astype(
        np.float32
    ), y.astype(int)


def per_epoch(train, epochs):
    """Return the time of an epoch without the set-up. `train` runs a given number of them."""
    times = []
    for count in (1, 1, 1 + epochs):
        time.sleep(0.1)  # Lets another library's idle threads stop spinning.
        start = time.perf_counter()
        train(count)
        times.append(time.perf_counter() - start)
    return (times[2] - min(times[:2])) / epochs


def torch_epochs(X, y, sizes, batch, epochs):
    import torch

    layers = [part for pair in pairwise(sizes) for part in (torch.nn.Linear(*pair), torch.nn.ReLU())][:-1]
    if is_sparse := sparse.issparse(X):
        layers[0] = torch.nn.EmbeddingBag(*sizes[:2], mode="sum", include_last_offset=True)
    first, rest = layers[0], torch.nn.Sequential(*layers[1:])
    optimiser = torch.optim.Adam([*first.parameters(), *rest.parameters()], weight_decay=1e-4, fused=True)
    loss = torch.nn.CrossEntropyLoss() if sizes[-1] > 1 else torch.nn.MSELoss()
    inputs, targets = (
        None if is_sparse else torch.from_numpy(X),
        torch.from_numpy(y if sizes[-1] > 1 else y[:, None]),
    )
    for _ in range(epochs):
        for rows in torch.randperm(len(y)).split(batch):
            if is_sparse:
                part = X[rows.numpy()]
                hidden = first(*map(torch.from_numpy, (part.indices, part.indptr, part.data)))
            else:
                hidden = first(inputs[rows])
            optimiser.zero_grad()
            loss(rest(hidden), targets[rows]).backward()
            optimiser.step()


def products(sizes, batch, n_rows, is_sparse):
    """Return the time of an epoch's dense matrix products alone."""
    calls = []
    for k, (inputs, units) in list(enumerate(pairwise(sizes)))[is_sparse:]:
        a, w, z = (np.ones(shape, np.float32) for shape in ((batch, inputs), (inputs, units), (batch, units)))
        calls += [(a, w, z.copy()), (a.T, z, w.copy()), (z, w.T, a.copy())][: 3 if k else 2]
    return (
        per_epoch(lambda count: [np.dot(*call) for _ in range(count * 30) for call in calls], 3)
        / 30
        * n_rows
        / batch
    )


def epochs():
    print("| Network | Batch | sksg, ms | Share of products | Over scikit-learn | Over PyTorch |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name, hidden in SHAPES:
        whole, regression = prepared(name), name == "california_housing"
        for batch in (32, 200, 1024):
            rows = np.random.default_rng(0).permutation(len(whole[1]))
            X, y = (part[rows[: 20 * batch if name == "news20" else 20640]] for part in whole)
            sizes, count = (X.shape[1], *hidden, 1 if regression else y.max() + 1), 10 if regression else 2
            shared = {"hidden_layer_sizes": hidden, "batch_size": batch, "random_state": 0}
            ours = (SGRegressor if regression else SGClassifier)(
                eta0=1e-3, standardize=False, tol=None, **shared
            )
            theirs = (MLPRegressor if regression else MLPClassifier)(**shared)
            own = np.median(np.diff(ours.set_params(max_iter=2 + count).fit(X, y).history_["seconds"]))
            peer = per_epoch(lambda k, m=theirs, X=X, y=y: m.set_params(max_iter=k).fit(X, y), count)
            other = np.nan
            if find_spec("torch"):
                other = per_epoch(lambda k, given=(X, y, sizes, batch): torch_epochs(*given, k), count)
            share = products(sizes, batch, len(y), sparse.issparse(X)) / own
            ratios.append([peer / own, other / own])
            label = "-".join(map(str, sizes))
            print(
                f"| {label}, {name} | {batch} | {1e3 * own:.0f} | {share:.0%} |",
                f"{peer / own:.1f} | {other / own:.1f} |",
                flush=True,
            )
    for label, (peer, other) in (
        ("Geometric mean", geometric_mean(ratios)),
        ("Least", np.min(ratios, axis=0)),
    ):
        print(f"| **{label}** | | | | {peer:.1f} | {other:.1f} |")


def default(seeds="5"):
    print(
        "| Data | Hidden | sksg: score | Seconds | scikit-learn: score | Seconds |\n|---|---|--:|--:|--:|--:|"
    )
    for name, hidden in (("california_housing", (100,)), ("covtype_15120", (100,)), ("mnist", (256,))):
        X, y = load(name)
        X, X_test, y, y_test = train_test_split(X.astype(np.float32), y, test_size=1 / 6, random_state=0)
        regression, scale = name == "california_housing", StandardScaler().fit(X).transform
        scale = (lambda X: X / 255) if name == "mnist" else scale
        target, target_test = ((each - y.mean()) / y.std() if regression else each for each in (y, y_test))
        runs = [
            (SGRegressor if regression else SGClassifier, X, y, X_test, y_test),
            (
                MLPRegressor if regression else MLPClassifier,
                scale(X),
                target.astype(np.float32),
                scale(X_test),
                target_test,
            ),
        ]
        runs[0][0](hidden_layer_sizes=hidden, max_iter=1).fit(X[:500], y[:500])  # Compiles.
        cells = []
        for kind, *data in runs:
            start = time.perf_counter()
            fits = [
                kind(hidden_layer_sizes=hidden, random_state=seed).fit(*data[:2])
                for seed in range(int(seeds))
            ]
            seconds = (time.perf_counter() - start) / len(fits)
            cells.append(f"{np.mean([fit.score(*data[2:]) for fit in fits]):.4f} | {seconds:.1f}")
        print(f"| {name} | {hidden} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"epochs": epochs, "default": default}[(sys.argv[1:] or ["epochs"])[0]](*sys.argv[2:])
