"""The disk cache, seen from fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import sksg

SCRIPT = """
import sys
import numpy as np
from sksg import SGRegressor
from sksg.jit import Kernel

X = np.arange(40, dtype=sys.argv[1]).reshape(20, 2) / 64
model = SGRegressor(eta0=0.1, max_iter=2, tol=None, random_state=0, standardize=False).fit(X, np.ones(20))
print(sum(len(kernel.stats.cache_misses) for kernel in Kernel.dispatchers), model.intercept_[0].round(9))
"""


def run_together(folder, *dtypes):
    """Return each process's number of compilations and its result."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", SCRIPT, dtype], cwd=folder, env=environment, stdout=subprocess.PIPE
        )
        for dtype in dtypes
    ]
    return [tuple(map(float, process.communicate()[0].split())) for process in processes]


def test_kernels_compile_once_per_install_and_again_after_an_edit(tmp_path):
    shutil.copytree(
        Path(sksg.__file__).parent, tmp_path / "sksg", ignore=shutil.ignore_patterns("__pycache__")
    )
    cold = run_together(tmp_path, "float32", "float64", "float64")
    assert cold[0][0] > 0
    assert cold[0][1] == cold[1][1] == cold[2][1]
    assert run_together(tmp_path, "float32", "float64") == [(0, cold[0][1])] * 2

    formulas = tmp_path / "sksg" / "formulas" / "losses.py"
    formulas.write_text(formulas.read_text().replace("/ 2, z - y", "/ 2, (z - y) / 2"))
    assert run_together(tmp_path, "float64")[0][1] != cold[0][1]
