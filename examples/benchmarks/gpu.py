"""Check the CuPy backend against the CPU, and time it on float32 data that is on the device.

python -m examples.benchmarks.gpu [rows] [features]

PyTorch and cuML are timed too, if they are installed. The default size needs 20 GB on the device.
"""

import os
import sys
import time
import warnings
from functools import partial

import cupy
import numpy as np

from examples.benchmarks import gpu_peers as peers
from sksg import SGClassifier, SGRegressor
from sksg.backends import Objective, choose
from sksg.core.dataset import Dataset
from sksg.core.penalty import Penalty
from sksg.formulas.losses import LOSSES

ALPHA, MOST_STEPS, CLOSE = 1e-4, 1000, 1e-6
PIECE = 2**18  # Rows that are generated or scored at a time.


def seconds(call, repeats=3):
    """Return the best time after a first call, which compiles."""
    times = []
    for _ in range(repeats + 1):
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        call()
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def correlated(n, d, classes=2):
    rng = cupy.random.default_rng(0)
    X, y = cupy.empty((n, d), np.float32), cupy.empty(n, np.int64)
    weights = rng.standard_normal((d, classes), np.float32) * (1.5 / d**0.5)
    for start in range(0, n, PIECE):
        piece = X[start : start + PIECE]
        piece[...] = rng.standard_normal(piece.shape, np.float32)
        piece[:, 1:] += 0.5 * piece[:, :-1]
        y[start : start + PIECE] = (piece @ weights + rng.standard_normal((len(piece), classes))).argmax(1)
    return X, y


def objective(X, y, coef, intercept):
    """In float64, by array code of its own."""
    coef, intercept = (cupy.asarray(part).astype(float).ravel() for part in (coef, intercept))
    total = 0.0
    for start in range(0, len(y), PIECE):
        scores = X[start : start + PIECE].astype(float) @ coef + intercept
        total += float(np.logaddexp(0.0, (1 - 2 * y[start : start + PIECE]) * scores).sum())
    return total / len(y) + ALPHA / 2 * float(coef @ coef)


def check_parity(n, d):
    """The default size has more than 2^31 entries here, where a 32-bit index would wrap."""
    X, y = correlated(n + n // 10, d)
    host = X.get(), y.get()
    stepping = {
        "eta0": 0.1,
        "batch_size": max(len(y) // 64, 8),
        "max_iter": 1,
        "tol": None,
        "random_state": 0,
    }
    for name, model in {
        "default": SGClassifier(),
        "regression": SGRegressor(),
        "sgd": SGClassifier(solver="sgd", **stepping),
    }.items():
        method = "predict" if name == "regression" else "decision_function"
        there, here = (getattr(model.fit(*data), method)(data[0]) for data in ((X, y), host))
        error = np.abs(there.get() - here).max() / here.std()
        print(f"Parity, {name}: scores differ by at most {error:.0e} of their deviation")
        assert error < 1e-2


def report_bandwidth(X, y):
    copy = 2 * X.nbytes / seconds(X.copy)
    print(f"Copy bandwidth: {copy / 1e9:,.0f} GB/s. Shares of it, per read of X:")
    backend, model = choose("cupy", X), SGClassifier(alpha=ALPHA).fit(X, y)
    settings = Objective(1, LOSSES["log_loss"].for_outputs(1), np.ones(1), Penalty(0, ALPHA), True)
    problem = backend.linear(Dataset(backend.adopt(X), (2.0 * y - 1)[:, None]), settings)
    times = {
        "loss and gradient, two reads": seconds(partial(problem.loss_and_gradient, problem.zeros() + 0.01))
        / 2,
        "column statistics": seconds(partial(backend.device.column_moments, X, None, None)),
        "decision_function": seconds(partial(model.decision_function, X)),
        "an SGD epoch in batches of 65,536": epoch(X, y, "sgd", 2**16),
    }
    for name, taken in times.items():
        print(f"  {name}: {X.nbytes / taken / copy:.0%}")


def epoch(X, y, solver, size):
    given = {"alpha": ALPHA, "eta0": 1e-3, "standardize": False, "max_iter": 4, "tol": None}
    return np.diff(SGClassifier(solver=solver, batch_size=size, **given).fit(X, y).history_["seconds"]).min()


def report_epochs(X, y):
    for solver in ("sgd", "adam"):
        for size in (size for size in (256, 4096, 65536) if size <= len(y)):
            steps = min(MOST_STEPS, len(y) // size)
            part = X[: steps * size], y[: steps * size]
            ours = epoch(*part, solver, size)
            line = f"{solver}, batches of {size}: {1e6 * ours / steps:.1f} us a step"
            for captured in (False, True) if peers.HAS_TORCH else ():
                theirs = seconds(peers.torch_epoch(*part, ALPHA, solver, size, captured), 2)
                line += f", {theirs / ours:.1f}x PyTorch" + " with a CUDA graph" * captured
            print(line)


def report_fit(name, X, y, **given):
    model, host = SGClassifier(n_jobs=-1, **given), (X.get(), y.get())
    ours, on_cpu = seconds(partial(model.fit, X, y)), seconds(partial(model.fit, *host), 2)
    print(f"Fit, {name}: {1e3 * ours:.1f} ms, {on_cpu / ours:.1f}x {os.cpu_count()} CPU cores")


def report_peers(X, y):
    """Each gets the fewest of some counts of iterations that bring it as close to the optimum as we are."""
    model = SGClassifier(alpha=ALPHA, standardize=False)
    ours, best = seconds(partial(model.fit, X, y)), objective(X, y, model.coef_, model.intercept_)
    fits = {"PyTorch": peers.HAS_TORCH and peers.torch_lbfgs, "cuML": peers.HAS_CUML and peers.cuml_lbfgs}
    for name, fit in ((name, fit) for name, fit in fits.items() if fit):
        for iterations in (5, 7, 10, 13, 16, 20, 25, 32, 40, 60, 90):
            if (gap := objective(X, y, *fit(X, y, ALPHA, iterations)) / best - 1) <= CLOSE:
                break
        theirs = seconds(partial(fit, X, y, ALPHA, iterations), 2)
        print(f"Fit, raw units: {theirs / ours:.1f}x the L-BFGS of {name}, which ends {gap:.0e} above it")


def main(n=4_000_000, d=500):
    check_parity(n, d)
    X, y = correlated(n, d)
    report_bandwidth(X, y)
    report_epochs(X, y)
    report_peers(X, y)
    report_fit(f"{n:,} x {d}", X, y)
    report_fit("the same at a given alpha", X, y, alpha=ALPHA)
    for rows, features, classes in (
        (n, max(2, d // 25), 2),
        (n // 4, d // 2, 10),
        (max(n // 40, 40), d // 5, 2),
    ):
        report_fit(f"{rows:,} x {features}, {classes} classes", *correlated(rows, features, classes))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*map(int, sys.argv[1:]))
