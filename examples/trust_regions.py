"""Untuned SIRTR and STORM against TRish over a range of steps, on the nonconvex `sigmoid_squared`.

python -m examples.trust_regions [number of seeds] [data set ...]
"""

import sys

import numpy as np
from matplotlib import pyplot
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from examples.datasets import Unavailable, load
from sksg import SGClassifier, plot_history

SEEDS = range(int(sys.argv[1]) if sys.argv[1:] else 10)
TRAINING_ROWS = {"a9a": 22_793, "htru2": 10_000, "cina0": 10_000, "mnist": 50_000, "ijcnn1_12": 35_000}
PLOTTED, PASSES, STEPS = ("a9a", "htru2"), 100, (0.001, 0.01, 0.1, 1.0)
METHODS = {"SIRTR": {"solver": "sirtr"}, "STORM": {"solver": "storm"}}
METHODS |= {f"TRish {step:g}": {"solver": "trish", "eta0": step} for step in STEPS}


def averaged(models):
    """Give the first model the mean history of all, on one time grid."""
    times = [model.history_["seconds"] for model in models]
    grid = np.geomspace(max(t[0] for t in times), min(t[-1] for t in times), 200)
    losses = [np.interp(grid, t, m.history_["validation_loss"]) for t, m in zip(times, models, strict=True)]
    models[0].history_ = {"seconds": grid, "test_loss": np.mean(losses, axis=0)}
    return models[0]


figure, axes = pyplot.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
print(f"Test error in % (passes), mean of {len(SEEDS)} seeds")
print(f"{'':10}{'logistic':>9}", *(f"{name:>12}" for name in METHODS))
for name in sys.argv[2:] or TRAINING_ROWS:
    try:
        X, y = load(name)
    except Unavailable as reason:
        print(f"Skipped: {reason}")
        continue
    X, X_test, y, y_test = train_test_split(
        X, y % 2 if name == "mnist" else y, train_size=TRAINING_ROWS[name], random_state=0
    )
    logistic = make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky")).fit(X, y)
    watch = {"X_val": X_test, "y_val": y_test} if name in PLOTTED else {}
    cells, curves = [], {}
    for label, method in METHODS.items():
        shared = {"loss": "sigmoid_squared", "alpha": 1e-4, "max_iter": PASSES, "tol": None, **method}
        SGClassifier(**shared | {"max_iter": 1}).fit(X, y)  # Keeps compilation out of the times.
        models = [SGClassifier(random_state=seed, **shared).fit(X, y, **watch) for seed in SEEDS]
        error = np.mean([1 - model.score(X_test, y_test) for model in models])
        cells.append(f"{100 * error:6.2f} ({np.mean([m.history_['passes'][-1] for m in models]):3.0f})")
        if watch:
            curves[label] = averaged(models)
    print(f"{name:10}{100 * (1 - logistic.score(X_test, y_test)):9.2f}", *cells, flush=True)
    if watch:
        ax = plot_history(curves, "seconds", "test_loss", ax=axes[PLOTTED.index(name)])
        least = min(model.history_["test_loss"].min() for model in curves.values())
        ax.set(title=name, xscale="log", ylim=(0.97 * least, 1.8 * least))
figure.savefig("trust_regions.png", dpi=120)
