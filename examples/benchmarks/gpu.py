"""The CuPy backend on float32 data that is on the device, beside PyTorch if it is installed for CUDA.

python -m examples.benchmarks.gpu [rows] [features]
"""

import sys
import time
import warnings
from importlib import import_module
from importlib.util import find_spec

import cupy
import numpy as np

from sksg import SGClassifier

ALPHA, MOST_STEPS = 1e-4, 2000


def seconds(call, repeats=2):
    """Return the best time after a first call, which compiles."""
    times = []
    for _ in range(repeats + 1):
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        call()
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def epoch(X, y, **given):
    model = SGClassifier(alpha=ALPHA, eta0=1e-3, standardize=False, max_iter=4, tol=None, **given).fit(X, y)
    return np.diff(model.history_["seconds"]).min()


def torch_objective(X, y):
    """Return the parameters, and the objective as a function of the rows."""
    import torch

    X, y = torch.as_tensor(X, device="cuda"), torch.as_tensor(y, device="cuda").float()
    w, b = (torch.zeros(size, device="cuda", requires_grad=True) for size in (X.shape[1], 1))
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    return [w, b], lambda rows: loss(X[rows] @ w + b, y[rows]) + ALPHA / 2 * w.dot(w)


def torch_epoch(X, y, solver, size):
    import torch

    parameters, objective = torch_objective(X, y)
    optimiser = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[solver](parameters, lr=1e-3, fused=True)
    for rows in torch.randperm(len(y), device="cuda").split(size):
        optimiser.zero_grad()
        objective(rows).backward()
        optimiser.step()


def torch_lbfgs(X, y, iterations):
    import torch

    parameters, objective = torch_objective(X, y)
    optimiser = torch.optim.LBFGS(
        parameters, max_iter=iterations, tolerance_grad=0, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def closure():
        optimiser.zero_grad()
        (value := objective(slice(None))).backward()
        return value

    optimiser.step(closure)
    return [part.detach().cpu().numpy().astype(float) for part in parameters]


def value(X, y, coef, intercept):
    scores = cupy.concatenate(
        [X[k : k + 2**17].astype(float) @ cupy.asarray(coef.ravel()) for k in range(0, len(y), 2**17)]
    )
    return float(cupy.logaddexp(0, (1 - 2 * y) * (scores + intercept[0])).mean()) + ALPHA / 2 * np.sum(
        coef**2
    )


def main(n=4_000_000, d=500):
    rng = cupy.random.default_rng(0)
    with_torch = find_spec("torch") and import_module("torch").cuda.is_available()
    X = rng.standard_normal((n, d), np.float32)
    for j in range(1, d):
        X[:, j] += 0.5 * X[:, j - 1]
    y = (X @ rng.standard_normal(d, np.float32) * (2 / d**0.5) + rng.standard_normal(n) > 0).astype(np.int8)
    bandwidth = 2 * X.nbytes / seconds(X.copy)
    print(f"Copy bandwidth: {bandwidth / 1e9:,.0f} GB/s")
    for given in (
        {"solver": "gd"},
        {"solver": "sgd", "batch_size": 2**16},
        {"solver": "saga", "batch_size": 2**16},
    ):
        print(f"A pass of {given}: {X.nbytes / epoch(X, y, **given) / bandwidth:.0%} of that")

    for solver in ("sgd", "adam") if with_torch else ():
        for size in (256, 4096, 65536):
            part = X[: MOST_STEPS * size], y[: MOST_STEPS * size]
            theirs = seconds(lambda given=(*part, solver, size): torch_epoch(*given), 1)
            print(
                f"{solver}, batch {size}:",
                f"{theirs / epoch(*part, solver=solver, batch_size=size):.1f}x PyTorch",
            )

    model, host = SGClassifier(alpha=ALPHA, standardize=False), (X.get(), y.get())
    on_cpu, ours = seconds(lambda: model.fit(*host), 1), seconds(lambda: model.fit(X, y))
    print(f"The default solver: {1e3 * ours:.0f} ms, {on_cpu / ours:.1f}x the CPU")
    best = value(X, y, model.coef_, model.intercept_)
    for iterations in (5, 8, 12, 18, 27, 40, 60, 90) if with_torch else ():
        if (gap := value(X, y, *torch_lbfgs(X, y, iterations)) / best - 1) <= 1e-6 or iterations == 90:
            theirs = seconds(lambda k=iterations: torch_lbfgs(X, y, k), 1)
            print(f"{theirs / ours:.1f}x PyTorch's L-BFGS, which ends {gap:.0e} above it")
            break


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*map(int, sys.argv[1:]))
