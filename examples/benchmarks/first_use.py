"""Time whole scripts on an empty kernel cache, as seconds more than the same script with `SGDClassifier`.

python -m examples.benchmarks.first_use
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 3
IMPORTS = {
    "sksg": "from sksg import SGClassifier as Model",
    "peer": "from sklearn.linear_model import SGDClassifier\nModel = lambda **_: SGDClassifier('log_loss')",
}
SMALL = "from sklearn.datasets import load_breast_cancer\nX, y = load_breast_cancer(return_X_y=True)\n"
LARGE = """
import numpy as np
from scipy import sparse
rng = np.random.default_rng(0)
X = rng.standard_normal((20000, 50))
y = (X[:, :{classes}] + rng.gumbel(size=(len(X), {classes}))).argmax(axis=1)
"""
BINARY, MULTICLASS = LARGE.format(classes=2), LARGE.format(classes=4)
CSR = "X = sparse.csr_array(X * (rng.random(X.shape) < 0.2))\n"
WIDE = "X = sparse.random_array((2000, 30000), density=0.002, format='csr', rng=rng)\ny = y[:2000]\n"
SAVE = SMALL + "import pickle\npickle.dump((Model().fit(X, y), X[:1]), open(path, 'wb'))"
LOAD = "import pickle\nmodel, row = pickle.load(open(path, 'rb'))\nmodel.predict(row)"
SCRIPTS = {
    "Fit breast cancer, `predict_proba`": SMALL + "Model().fit(X, y).predict_proba(X)",
    "Load a model, predict a row": LOAD,
    "Default fit, dense": BINARY + "Model().fit(X, y)",
    "Default fit, 4 classes": MULTICLASS + "Model().fit(X, y)",
    "Default fit, CSR": BINARY + CSR + "Model().fit(X, y)",
    "Default fit, wide CSR": BINARY + WIDE + "Model().fit(X, y)",
    **{
        f'`solver="{name}"`': SMALL + f"Model(solver='{name}').fit(X, y)"
        for name in ("sgd", "adam", "svrg", "saga", "sdca", "gd")
    },
    '`solver="adam"`, 20,000 rows': BINARY + "Model(solver='adam').fit(X, y)",
    '`solver="saga"`, 20,000 CSR rows': BINARY + CSR + "Model(solver='saga').fit(X, y)",
    "`partial_fit` and `predict`": SMALL + "Model().partial_fit(X, y, classes=[0, 1]).predict(X)",
}


def cold(*arguments: str) -> float:
    """Return the seconds that Python takes with these arguments."""
    with tempfile.TemporaryDirectory() as cache:
        start, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run(
            [sys.executable, "-W", "ignore", *arguments],
            env=environment,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        return time.perf_counter() - start


def main() -> None:
    print("| Script | sksg (s) | `SGDClassifier` (s) | More |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        heads = [f"{text}\npath = {str(Path(folder, name))!r}\n" for name, text in IMPORTS.items()]
        for head in heads:
            cold("-c", head + SAVE)
        for name, script in SCRIPTS.items():
            ours, peer = (
                statistics.median(cold("-c", head + script) for _ in range(REPEATS)) for head in heads
            )
            print(f"| {name} | {ours:.1f} | {peer:.1f} | {ours - peer:.1f} |", flush=True)
    seconds = statistics.median(
        cold(str(Path(__file__).parents[1] / "quickstart.py")) for _ in range(REPEATS)
    )
    print(f"| The quickstart | {seconds:.1f} | | |")


if __name__ == "__main__":
    main()
