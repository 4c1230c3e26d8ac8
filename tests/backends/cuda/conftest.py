"""Each test here runs against the emulator and, under `pytest -m gpu`, on a device."""

import importlib
import os
import pkgutil
import shutil
from functools import cache, partial
from importlib.util import find_spec

import pytest
from scipy import sparse


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("SKSG_REQUIRE_EMULATION") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def emulator(request):
    require(find_spec("cupy") and shutil.which("g++"), "needs g++ and the `emulation` extra")
    from tests.backends.cuda.emulator import Kernel

    return cache(partial(Kernel, request.config.cache.mkdir("kernels")))


@pytest.fixture
def emulated(emulator, monkeypatch):
    """Put the double in CuPy's place, below the package's own launcher. Return it."""
    import cupy

    from sksg.backends import choice, cuda
    from tests.backends.cuda import double

    monkeypatch.setattr(double.fake, "RawKernel", partial(double.raw_kernel, emulator), raising=False)
    monkeypatch.setattr(cupy._core, "_full_mask", lambda: 0xFFFFFFFF)
    modules = {
        name: importlib.import_module(f"{cuda.__name__}.{name}")
        for _, name, _ in pkgutil.iter_modules(cuda.__path__)
    }
    for module in modules.values():
        monkeypatch.setattr(module, "cupy", double.fake, raising=False)
        # Two warps a block, and few blocks, so that small inputs go round the kernels' loops.
        for name, value in (("THREADS", 64), ("MAX_BLOCKS", 3)):
            monkeypatch.setattr(module, name, value, raising=False)
    matrix, arrays = modules["matrix"], {"xp": double.fake, "get": double.fake.asnumpy}
    monkeypatch.setattr(matrix, "sparse", double.fake_sparse)
    monkeypatch.setattr(matrix, "CUPY", matrix.CUPY._replace(**arrays))
    monkeypatch.setattr(modules["device"], "CUDA", device := modules["device"].CUDA._replace(**arrays))
    monkeypatch.setattr(modules["problem"].CudaProblem, "device", device)
    monkeypatch.setattr(modules["bridge"], "_loaded", _loader(modules["bridge"]._loaded.__wrapped__))
    monkeypatch.setattr(choice, "_cupy", cache(choice._cupy.__wrapped__))
    double.LOG.clear()
    return double


_loader = cache(cache)  # Emulated kernels last for the session, apart from the real ones.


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
