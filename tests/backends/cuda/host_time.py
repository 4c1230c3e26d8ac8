"""The host's own time in a default fit on the GPU: all but the stand-in's work. It takes some minutes.

python -m tests.backends.cuda.host_time [rows] [features]

It runs under a profiler, which adds to that time. What CuPy itself takes for a call is not in it.
"""

import cProfile
import pstats
import sys
from pathlib import Path

import numpy as np
import pytest

from sksg import SGClassifier
from tests.backends.cuda import double, emulation


def main(n=4_000_000, d=20):
    (folder := Path("build/kernels")).mkdir(parents=True, exist_ok=True)
    emulation.install(pytest.MonkeyPatch(), folder)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d), np.float32)
    y = X @ rng.standard_normal(d, np.float32) * 2 / d**0.5 + rng.logistic(size=n) > 0
    data, profile = (double.DeviceArray(X), double.DeviceArray(y)), cProfile.Profile()
    SGClassifier().fit(*data)
    double.LOG.clear()
    profile.runcall(SGClassifier().fit, *data)
    stats = pstats.Stats(profile)
    calls, seconds = np.sum(
        [
            (count, inclusive)
            for (file, *_), (*_, callers) in stats.stats.items()
            for (origin, *_), (count, _, _, inclusive) in callers.items()
            if file == double.__file__ and origin != file
        ],
        axis=0,
    )
    counts = ", ".join(f"{double.count(word)} x {word}" for word in ("launch", "wait", "up"))
    print(f"{calls:.0f} calls to CuPy, with {counts}. The largest transfer has {double.crossed():,} bytes.")
    print(f"{1e3 * (stats.total_tt - seconds):.1f} ms on the host")
    return stats


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
