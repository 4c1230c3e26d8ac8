"""SGD at a constant step stops at a noise floor. Larger samples lower it; variance reduction removes it.

python -m examples.noise_reduction
"""

import numpy as np

from examples.datasets import load
from sksg import SGClassifier, plot_history

X, y = load("a9a")
PASSES, STEP = 40, 0.02
shared = {"alpha": 1e-3, "standardize": False, "exact_history": True, "tol": None, "random_state": 0}
best = SGClassifier(solver="newton", **shared).fit(X, y)
optimum = best.history_["objective"][-1]

models = {
    "SGD": SGClassifier(solver="sgd", eta0=STEP, max_iter=PASSES, **shared),
    "mini-batch of 64": SGClassifier(solver="sgd", eta0=STEP, batch_size=64, max_iter=PASSES, **shared),
    "dynamic sampling": SGClassifier(solver="dynamic", max_iter=PASSES - 2, **shared),
    "SVRG": SGClassifier(solver="svrg", eta0=STEP, max_iter=PASSES // 5, **shared),
    "SAGA": SGClassifier(solver="saga", eta0=STEP, max_iter=PASSES - 1, **shared),
    "SARAH": SGClassifier(solver="sarah", eta0=STEP, max_iter=PASSES // 2, **shared),
}
print(f"{'':18}{'passes':>7}{'f - f*':>10}{'|w - w*|':>10}")
for name, model in models.items():
    history = model.fit(X, y).history_
    gap, distance = max(history["objective"][-1] - optimum, 0), np.linalg.norm(model.coef_ - best.coef_)
    print(f"{name:18}{history['passes'][-1]:7.0f}{gap:10.1e}{distance:10.1e}")

ax = plot_history(models, optimum=optimum)
ax.set(title="Logistic regression on a9a", xlim=(0, PASSES), ylim=(1e-13, 1))
ax.figure.savefig("noise_reduction.png", dpi=120)
