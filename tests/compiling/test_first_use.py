"""What a newcomer's first script has to compile. How long that takes is a benchmark."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from sksg import SGClassifier, SGRegressor
from sksg.compiling.jit import Kernel
from sksg.solvers import GD
from tests.samples import make

SCRIPT = """
import pickle, sys
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sksg import SGClassifier, SGRegressor
from sksg.compiling.jit import Kernel

for load in (load_breast_cancer, load_iris):
    X, y = load(return_X_y=True, as_frame=True)
    SGClassifier().fit(X, y).predict_proba(X)
    SGClassifier().fit(X, y).score(X, y)
X, y = load_diabetes(return_X_y=True)
SGRegressor().fit(sparse.csr_array(X), y).predict(X)
for model, row in pickle.load(sys.stdin.buffer):
    getattr(model, "predict_proba", model.predict)(row)
print(Kernel.seconds)
"""


def test_small_fits_and_loaded_models_compile_nothing():
    X, y = make("multiclass")
    models = SGClassifier().fit(X, y), SGRegressor().fit(X, y), SGClassifier().partial_fit(X, y, [0, 1, 2])
    saved = pickle.dumps(
        [(model, layout(X[:1])) for model in models for layout in (np.array, sparse.csr_array)]
    )
    done = subprocess.run([sys.executable, "-c", SCRIPT], input=saved, capture_output=True)
    assert done.stdout.strip() == b"0.0", done.stderr


def test_the_history_leaves_out_compilation(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("sksg.fitting.history.perf_counter", lambda: now[0])

    class Compiling(GD):
        def epochs(self, problem, run):
            for epoch in super().epochs(problem, run):
                now[0] += 101
                monkeypatch.setattr(Kernel, "seconds", Kernel.seconds + 100)
                yield epoch

    model = SGClassifier(solver=Compiling(), max_iter=3, tol=None).fit(*make()).fit(*make())
    assert model.history_["seconds"] == pytest.approx([1, 2, 3])
