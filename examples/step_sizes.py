"""Step-size rules on bodyfat: fixed steps, exponential decay, bold driver, AdaGrad and Adam.

python -m examples.step_sizes
"""

from examples.datasets import load
from sksg import SGRegressor, plot_history

X, y = load("bodyfat")
X = X[:, 1:]  # The target was computed from the first column.
ALPHA = 1e-4  # Given, so that every fit has the same objective.
optimum = SGRegressor(alpha=ALPHA, tol=1e-12).fit(X, y).history_["objective"][-1]

rules = {
    "fixed 0.0001": {"eta0": 1e-4},
    "fixed 0.001": {"eta0": 1e-3},
    "fixed 0.01": {"eta0": 1e-2},
    "exponential from 0.01": {"eta0": 1e-2, "learning_rate": "exponential"},
    "bold driver from 0.01": {"eta0": 1e-2, "learning_rate": "bold_driver"},
    "AdaGrad 0.1": {"eta0": 0.1, "solver": "adagrad"},
    "Adam 0.001": {"eta0": 1e-3, "solver": "adam"},
    "untuned SGD": {"solver": "sgd"},
}
shared = {"batch_size": 1, "max_iter": 150, "tol": None, "exact_history": True, "random_state": 0}
models = {name: SGRegressor(alpha=ALPHA, **rule, **shared).fit(X, y) for name, rule in rules.items()}

print(f"{'':24}{'f - f* at epoch 10':>19}{'at 150':>10}{'R2':>8}")
for name, model in models.items():
    gaps = model.history_["objective"] - optimum
    print(f"{name:24}{gaps[9]:19.1e}{gaps[-1]:10.1e}{model.score(X, y):8.3f}")

ax = plot_history(models, optimum=optimum, linewidth=1)
ax.set(title="Least squares on bodyfat", xlim=(0, 150))
ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
ax.figure.set_figwidth(9)
ax.figure.savefig("step_sizes.png", dpi=120)
