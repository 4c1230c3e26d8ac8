"""Test loss against the step for each solver, after ten epochs, with the untuned default as a line.

python -m examples.tuning
"""

import warnings

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.model_selection import KFold, cross_val_score, validation_curve

from sksg import SGClassifier

warnings.simplefilter("ignore")  # The largest steps diverge.
(X, y), steps = load_digits(return_X_y=True), np.logspace(-4, 1, 11)
# The rows come writer by writer. Unshuffled folds would test on other writers, and need the estimator's `cv`.
shared = {"X": X, "y": y, "cv": KFold(3, shuffle=True, random_state=0), "scoring": "neg_log_loss"}
figure, ax = pyplot.subplots(layout="constrained")
for solver in ("sgd", "saga", "svrg", "sarah", "adagrad", "adam", "aprox", "trish"):
    model = SGClassifier(solver=solver, max_iter=10, tol=None, random_state=0)
    losses = -validation_curve(model, param_name="eta0", param_range=steps, **shared)[1].mean(axis=1)
    print(f"{solver:8} loss {np.nanmin(losses):.3f} at eta0={steps[np.nanargmin(losses)]:.2g}")
    ax.plot(steps, losses, ".-", label=solver)

untuned = -cross_val_score(SGClassifier(), **shared).mean()
print(f"default  loss {untuned:.3f}")
ax.axhline(untuned, color="black", linestyle="--", label="default, untuned")
ax.set(title="Digits", xlabel="eta0", ylabel="cross-validated log loss", xscale="log", ylim=(0, 1))
ax.legend(ncols=3, loc="lower center")
figure.savefig("tuning.png", dpi=120)
