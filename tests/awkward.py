"""Data that defeats first-order solvers, and a slow solver for it that shares no code with sksg."""

import numpy as np
from scipy import special

from tests.reference import loss_values

TRAITS = [
    "scales",
    "offsets",
    "collinear",
    "one-hot",
    "sorted",
    "tails",
    "weights",
    "wide",
    "counts",
    "float32",
]


def make(traits, classes, positive, seed):
    rng = np.random.default_rng(seed)
    n, d = (24, 36) if "wide" in traits else (300, 8)
    X = rng.standard_t(1.5, (n, d)) if "tails" in traits else rng.standard_normal((n, d))
    if "counts" in traits:
        X = rng.poisson(np.exp(np.clip(X, -3, 3)) * 30 / np.arange(1, d + 1) ** 2).astype(float)
    signal = np.tanh(X / (X.std(axis=0) + 1e-9)) @ rng.standard_normal((d, max(classes, 1))) * 2 / d**0.5
    signal += rng.gumbel(size=signal.shape)
    y = (
        signal.argmax(axis=1)
        if classes
        else rng.poisson(np.exp(signal[:, 0] / 2)) * 1.0
        if positive
        else signal[:, 0]
    )
    if classes:
        y[:classes] = range(classes)
    if "one-hot" in traits:
        X = np.column_stack([X, np.eye(4)[rng.choice(4, n, p=[0.7, 0.28, 0.015, 0.005])]])
    if "collinear" in traits:
        near = X[:, 2] + 1e-4 * signal[:, 0]
        X = np.column_stack([X, X[:, 0], X[:, 0] - 2 * X[:, 1], near, np.full(n, 3.0), np.zeros(n)])
    if "offsets" in traits:
        X[:, 3:5] += [1e6, -1e3]
    if "scales" in traits:
        X *= 10 ** rng.uniform(-6, 9, X.shape[1])
    rows = np.argsort(y) if "sorted" in traits else slice(None)
    weights = rng.lognormal(0, 3, n) if "weights" in traits else None
    return X[rows].astype(np.float32 if "float32" in traits else float), y[rows], weights


def least_value(f, start):
    """Return the least objective that an interior-point method finds, in scaled coordinates.

    Kinks, of the loss and of L1, are rounded by `sqrt(r^2 + width^2)` for ever smaller widths.
    """
    A, outputs = f.A, f.Y.shape[1]
    centre = np.append(np.median(A[:, :-1], axis=0), 0)
    scale = np.abs(A - centre).max(axis=0) + np.sqrt(f.l2[:, 0]) + f.l1[:, 0]
    scale[scale == 0] = 1
    Z, weights = (A - centre) / scale, f.s[:, None] / f.n
    l1, l2 = (np.repeat(v, outputs) for v in (f.l1[:, 0] / scale, f.l2[:, 0] / scale**2))

    def original(u):
        x = u.reshape(-1, outputs) / scale[:, None]
        x[-1] -= centre @ x
        return x

    def parts(u, width):
        values, slopes, bends = _rounded(f, Z @ u.reshape(-1, outputs), width)
        size = np.sqrt(u**2 + width**2)
        value = np.sum(weights * values) + l2 @ u**2 / 2 + l1 @ size
        gradient = (Z.T @ (weights * slopes)).ravel() + l2 * u + l1 * u / size
        hessian = np.einsum("ia,ikl,ib->akbl", Z, weights[:, :, None] * bends, Z, optimize=True)
        return value, gradient, hessian.reshape(len(u), -1) + np.diag(l2 + l1 * width**2 / size**3)

    u = (np.vstack([start[:-1], start[-1] + centre @ start]) * scale[:, None]).ravel()
    best = f.value(start)
    for width in 10.0 ** -np.arange(1, 13):
        for _ in range(15):
            value, gradient, hessian = parts(u, width)
            unit = np.sqrt(hessian.diagonal()) + 1e-100
            move = (
                -np.linalg.solve(hessian / unit / unit[:, None] + 1e-14 * np.eye(len(u)), gradient / unit)
                / unit
            )
            if -gradient @ move < 1e-10 * value:
                break
            lengths = (
                t for t in 0.3 ** np.arange(30) if _value(f, Z, weights, l1, l2, u + t * move, width) < value
            )
            u = u + next(lengths, 0) * move
        best = min(best, f.value(original(u)))
    return best


def _value(f, Z, weights, l1, l2, u, width):
    with np.errstate(all="ignore"):
        values = _rounded(f, Z @ u.reshape(Z.shape[1], -1), width)[0]
        return np.sum(weights * values) + l2 @ u**2 / 2 + l1 @ np.sqrt(u**2 + width**2)


def _rounded(f, z, width):
    """Return each row's losses, slopes and Hessian in its scores."""
    Y, eye = f.Y, np.eye(z.shape[1])
    if f.softmax:
        p = special.softmax(z, axis=1)
        return -special.log_softmax(z, axis=1) * (Y > 0), p - (Y > 0), p[:, :, None] * (eye - p[:, None, :])

    def ramp(r, sign):
        """max(r, 0), with derivatives in z."""
        size = np.sqrt(r**2 + width**2)
        return np.array([(size + r) / 2, sign * (r / size + 1) / 2, width**2 / size**3 / 2])

    def square(r, sign):
        value, slope, bend = ramp(r, sign)
        return np.array([value**2, 2 * value * slope, 2 * slope**2 + 2 * value * bend])

    r, e, miss = z - Y, f.parameter, special.expit(-Y * z)
    values, slopes, bends = {
        "log_loss": lambda: (loss_values("log_loss", z, Y), -Y * miss, miss * (1 - miss)),
        "poisson": lambda: (loss_values("poisson", z, Y), np.exp(z) - Y, np.exp(z)),
        "squared_error": lambda: (r**2 / 2, r, 1 + 0 * r),
        "hinge": lambda: ramp(1 - Y * z, -Y),
        "squared_hinge": lambda: square(1 - Y * z, -Y),
        "modified_huber": lambda: _softened(np.clip(Y * z, -1, 1) - 1, Y * z - 1, Y, 2, width),
        "huber": lambda: _softened(np.clip(r, -e, e), r, 1, 1, width),
        "quantile": lambda: (1 - e) * ramp(r, 1) + e * ramp(-r, -1),
        "epsilon_insensitive": lambda: ramp(r - e, 1) + ramp(-r - e, -1),
        "squared_epsilon_insensitive": lambda: square(r - e, 1) + square(-r - e, -1),
    }[f.loss]()
    return values, slopes, bends[:, :, None] * eye


def _softened(clipped, r, sign, factor, width):
    """A loss that is quadratic while `r` is not clipped, and straight beyond."""
    return (
        factor * clipped * (r - clipped / 2),
        factor * sign * clipped,
        factor * np.where(clipped == r, 1, width),
    )
