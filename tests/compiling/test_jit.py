"""The disk cache, seen from fresh processes."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sksg

SCRIPT = """
import sys
import numpy as np
from sksg import SGRegressor
from sksg.compiling.jit import Kernel

X = np.arange(40, dtype=sys.argv[1]).reshape(20, 2) / 64
model = SGRegressor(eta0=0.1, max_iter=2, tol=None, random_state=0, standardize=False).fit(X, np.ones(20))
print(sum(len(kernel.stats.cache_misses) for kernel in Kernel.dispatchers), model.intercept_[0].round(9))
"""


def run_together(folder, *dtypes, prelude="", **variables):
    """Return each process's number of compilations and its result."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", prelude + SCRIPT, dtype],
            cwd=folder,
            env=environment | variables,
            stdout=subprocess.PIPE,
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

    formulas = tmp_path / "sksg" / "formulas" / "pointwise.py"
    formulas.write_text(formulas.read_text().replace("/ 2, residual", "/ 2, residual / 2"))
    assert run_together(tmp_path, "float64")[0][1] != cold[0][1]


ONE_KERNEL = """
import numpy as np
from sksg.compiling.jit import Kernel
from sksg.core.sampler import Sampler

print(Sampler(0).integer(1000), len(Kernel.dispatchers[0].stats.cache_misses))
raise SystemExit
"""
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
"""


@pytest.fixture
def one_kernel(tmp_path):
    """Return a function that gives a fresh process's result, and whether it compiled."""

    def run(prelude="", **variables):
        return run_together(
            tmp_path, "", prelude=prelude + ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path), **variables
        )[0]

    return run


def test_a_damaged_cache_is_replaced(one_kernel, tmp_path):
    result, _ = one_kernel()
    for pattern, damage in [
        ("*.nbi", lambda data: b""),
        ("*.nbc", lambda data: data[: len(data) // 2]),
        ("*.nbc", lambda data: data[:200] + bytes(1000) + data[1200:]),
    ]:
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(damage(path.read_bytes()))
        assert one_kernel() == (result, 1)
    assert one_kernel() == (result, 0)


def test_a_full_disk_stops_nothing(one_kernel, tmp_path):
    result, compiled = one_kernel(FULL_DISK)
    assert compiled and not list(tmp_path.rglob("*.nbc"))
    assert [one_kernel(), one_kernel()] == [(result, 1), (result, 0)]


def test_platforms_share_no_file(one_kernel, tmp_path):
    one_kernel()
    one_kernel(NUMBA_CPU_NAME="generic")
    one_kernel(NUMBA_CPU_FEATURES="")
    one_kernel("import numba; numba.__version__ += '.1'")
    assert len(list(tmp_path.rglob("*.nbi"))) == 4


def test_three_modules_hold_what_is_private_to_numba():
    private = re.compile(r"numba\.core|llvmlite|\b_nrt\b")
    sources = Path(sksg.__file__).parent.rglob("*.py")
    assert {path.name for path in sources if private.search(path.read_text())} == {
        "jit.py",
        "inlining.py",
        "intrinsics.py",
    }
