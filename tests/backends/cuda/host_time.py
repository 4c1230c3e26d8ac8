"""The host's own time in a default fit on the GPU: all but the stand-in's work. It takes some minutes.

python -m tests.backends.cuda.host_time [rows] [features]

What CuPy itself takes for a call is not in it.
"""

import ctypes
import sys
from inspect import isfunction
from pathlib import Path
from time import perf_counter

import numpy as np
import pytest

from sksg import SGClassifier
from tests.backends.cuda import double, emulation, emulator

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # Options of glibc's allocator.


class Stopwatch:
    """Counts and times the outermost calls of the functions that it wraps."""

    def __init__(self):
        self.calls, self.seconds, self._running = 0, 0.0, False

    def wrapped(self, function):
        def timed(*arguments, **keywords):
            if self._running:
                return function(*arguments, **keywords)
            self._running, start = True, perf_counter()
            try:
                return function(*arguments, **keywords)
            finally:
                self.calls, self.seconds = self.calls + 1, self.seconds + perf_counter() - start
                self._running = False

        return timed


def main(n=4_000_000, d=20):
    # Like CuPy's pool, keep freed memory. Returning it to the system would count as the host's time.
    for option, value in ((M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0)):
        ctypes.CDLL(None).mallopt(option, value)
    watch = Stopwatch()
    for owner in (double.DeviceArray, double.fake, double.fake.cuda.cublas, emulator.Kernel):
        for name, value in list(vars(owner).items()):
            if isfunction(value) or name.endswith("Batched"):
                setattr(owner, name, watch.wrapped(value))
    (folder := Path("build/kernels")).mkdir(parents=True, exist_ok=True)
    emulation.install(pytest.MonkeyPatch(), folder)

    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d), np.float32)
    y = X @ rng.standard_normal(d, np.float32) * 2 / d**0.5 + rng.logistic(size=n) > 0
    data = double.DeviceArray(X), double.DeviceArray(y)
    seconds = np.inf
    for _ in range(4):  # The first compiles.
        double.LOG.clear()
        watch.calls, watch.seconds, start = 0, 0.0, perf_counter()
        SGClassifier().fit(*data)
        seconds = min(seconds, perf_counter() - start - watch.seconds)
    counts = ", ".join(f"{double.count(word)} x {word}" for word in ("launch", "wait", "up"))
    print(f"{watch.calls} calls to CuPy, with {counts}. The largest transfer has {double.crossed():,} bytes.")
    print(f"{1e3 * seconds:.1f} ms on the host")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
