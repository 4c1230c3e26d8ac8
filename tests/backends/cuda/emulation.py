"""Put the stand-in and the emulator in CuPy's place, below the package's own launcher."""

import importlib
import pkgutil
from functools import cache, partial

import cupy

from sksg.backends import choice, cuda
from tests.backends.cuda import double
from tests.backends.cuda.emulator import Kernel


def install(monkeypatch, folder):
    """`folder` keeps the compiled kernels."""
    monkeypatch.setattr(
        double.fake, "RawKernel", partial(double.raw_kernel, partial(Kernel, folder)), raising=False
    )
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


_loader = cache(cache)  # Emulated kernels last for the session, apart from the real ones.
