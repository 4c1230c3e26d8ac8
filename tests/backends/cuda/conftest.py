"""Each test here runs against the emulator and, under `pytest -m gpu`, on a device."""

import os
import shutil
from importlib.util import find_spec

import pytest
from scipy import sparse


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("SKSG_REQUIRE_EMULATION") else pytest.skip)(reason)


@pytest.fixture
def emulated(request, monkeypatch):
    """Return the stand-in for CuPy, which has taken its place."""
    require(find_spec("cupy") and shutil.which("g++"), "needs g++ and the `emulation` extra")
    from tests.backends.cuda import double, emulation

    emulation.install(monkeypatch, request.config.cache.mkdir("kernels"))
    return double


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def to_device(request):
    """Return the function that uploads an array or a sparse matrix."""
    if request.param == "emulated":
        return request.getfixturevalue("emulated").to_device
    cupy = pytest.importorskip("cupy")
    if not cupy.is_available():
        pytest.skip("needs a GPU")
    from cupyx.scipy.sparse import csr_matrix

    return lambda values: (
        csr_matrix(sparse.csr_matrix(values)) if sparse.issparse(values) else cupy.asarray(values)
    )
