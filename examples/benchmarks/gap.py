"""Draw the gap to the optimum against time: each point is a whole `fit` at another `tol`.

python -m examples.benchmarks.gap
"""

import warnings

import numpy as np
from matplotlib import pyplot
from scipy import sparse

from examples.benchmarks.cases import race
from examples.benchmarks.optimum import SETS, objective
from examples.benchmarks.peers import Task, peers
from sksg import SGClassifier

TASK, SECONDS = Task("log_loss", 1e-4), 0.4
SHOWN = ("newton-cholesky", "liblinear", "lbfgs", "newton-cg", "saga")


def ours(tol):
    return SGClassifier(alpha=TASK.alpha, standardize=False, tol=tol)


def curve(build, X, y, best):
    for tol in 10.0 ** -np.arange(1, 11):
        model = build(tol)
        seconds = race(lambda model=model: model.fit(X, y), budget=0)[0]
        yield seconds, (gap := max(objective(TASK, X, y, model.coef_, model.intercept_) / best - 1, 1e-10))
        if seconds > SECONDS or gap < 1e-8:
            return


def main():
    figure, axes = pyplot.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    for ax, name in zip(axes, ("a9a", "news20, binary"), strict=True):
        X, y = SETS[name]()
        y = np.unique(y, return_inverse=True)[1]
        exact = ours(1e-12).fit(X, y)
        best = objective(TASK, X, y, exact.coef_, exact.intercept_)
        ax.plot(*np.transpose(list(curve(ours, X, y, best))), "ko-", label="sksg")
        for peer, build in peers(TASK, X.shape, 1, sparse.issparse(X)).items():
            if peer in SHOWN:
                ax.plot(*np.transpose(list(curve(build, X, y, best))), f"C{SHOWN.index(peer)}.-", label=peer)
        ax.set(
            title=f"Logistic regression on {name}",
            xlabel="seconds",
            xscale="log",
            yscale="log",
            xlim=(3e-3, 2),
        )
    axes[0].set(ylabel="relative gap to the optimum", ylim=(5e-11, 1))
    axes[0].legend(loc="lower right", fontsize="small")
    figure.savefig("gap.png", dpi=100)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
