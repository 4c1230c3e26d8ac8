"""A stream whose rule changes: `ScaleFree(memory=...)` forgets old rows, and so follows it.

python -m examples.drift
"""

import numpy as np
from matplotlib import pyplot

from sksg import SGClassifier, solvers

rng, CHUNKS, SIZE = np.random.default_rng(0), 600, 100
models = {
    f"memory={memory}": SGClassifier(solver=solvers.ScaleFree(memory=memory), random_state=0)
    for memory in (None, 5000, 500)
}
errors = {name: [] for name in models}
for k in range(CHUNKS):
    if k % 200 == 0:
        rule = rng.standard_normal(20)
    X = rng.standard_normal((SIZE, 20))
    y = X @ rule + rng.logistic(size=SIZE) > 0
    for name, model in models.items():
        if k:  # Each chunk is a test before it is a lesson.
            errors[name].append(1 - model.score(X, y))
        model.partial_fit(X, y, classes=[False, True])

figure, ax = pyplot.subplots(layout="constrained")
for name, values in errors.items():
    print(f"{name:12} error {np.mean(values):.3f}")
    smooth = np.convolve(values, np.ones(10) / 10, "valid")
    ax.plot(SIZE * (10 + np.arange(len(smooth))), smooth, label=name)
ax.set(title="The rule changes every 20,000 rows", xlabel="rows", ylabel="error on the next chunk")
ax.legend()
figure.savefig("drift.png", dpi=120)
