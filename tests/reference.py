"""Slow, obvious NumPy versions of the objective and of each method. They share no code with sksg."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse, special


def loss_values(name, z, y, parameter=None):
    margin, error = y * z, np.abs(z - y)
    return {
        "log_loss": lambda: np.logaddexp(0, -margin),
        "hinge": lambda: np.maximum(0, 1 - margin),
        "perceptron": lambda: np.maximum(0, -margin),
        "squared_hinge": lambda: np.maximum(0, 1 - margin) ** 2,
        "modified_huber": lambda: np.where(margin < -1, -4 * margin, np.maximum(0, 1 - margin) ** 2),
        "sigmoid_squared": lambda: ((y > 0) - special.expit(z)) ** 2,
        "squared_error": lambda: error**2 / 2,
        "huber": lambda: special.huber(parameter, error),
        "epsilon_insensitive": lambda: np.maximum(0, error - parameter),
        "squared_epsilon_insensitive": lambda: np.maximum(0, error - parameter) ** 2,
        "quantile": lambda: np.maximum(parameter * (y - z), (parameter - 1) * (y - z)),
        "poisson": lambda: special.kl_div(y, np.exp(z)),
    }[name]()


@dataclass
class Objective:
    """Parameters are a matrix: a row per feature and one for the intercept, a column per output."""

    X: np.ndarray
    y: np.ndarray
    loss: str = "log_loss"
    alpha: float = 1e-4
    l1_ratio: float = 0.0
    weights: np.ndarray | None = None
    parameter: float | None = None

    def __post_init__(self):
        X = self.X.toarray() if sparse.issparse(self.X) else self.X
        self.n = len(X)
        self.A = np.column_stack([X, np.ones(self.n)])
        self.s = np.ones(self.n) if self.weights is None else self.weights / self.weights.mean()
        self.Y = self.y.reshape(self.n, -1)
        if self.y.dtype.kind in "iub":
            self.Y = np.where(np.unique(self.y) == self.Y, 1.0, -1.0)
            self.Y = self.Y[:, 1:] if self.Y.shape[1] == 2 else self.Y
        self.softmax = self.loss == "log_loss" and self.Y.shape[1] > 1
        penalised = np.append(np.ones(X.shape[1]), 0)[:, None]
        self.l1, self.l2 = (
            penalised * self.alpha * self.l1_ratio,
            penalised * self.alpha * (1 - self.l1_ratio),
        )

    def zeros(self):
        return np.zeros((self.A.shape[1], self.Y.shape[1]))

    def value(self, x, rows=slice(None)):
        z, Y = self.A[rows] @ x, self.Y[rows]
        if self.softmax:
            losses = -special.log_softmax(z, axis=1)[Y > 0]
        else:
            losses = loss_values(self.loss, z, Y, self.parameter).sum(axis=1)
        return np.mean(self.s[rows] * losses) + (self.l2 * x**2).sum() / 2 + (self.l1 * np.abs(x)).sum()

    def loss_gradient(self, x, rows=slice(None)):
        z, Y = self.A[rows] @ x, self.Y[rows]
        if self.softmax:
            slopes = special.softmax(z, axis=1) - (Y > 0)
        elif self.loss == "log_loss":
            slopes = -Y * special.expit(-Y * z)
        elif self.loss == "squared_error":
            slopes = z - Y
        else:
            up, down = (loss_values(self.loss, z + h, Y, self.parameter) for h in (1e-6, -1e-6))
            slopes = (up - down) / 2e-6
        return self.A[rows].T @ (self.s[rows, None] * slopes) / len(z)

    def gradient(self, x, rows=slice(None)):
        return self.loss_gradient(x, rows) + self.l2 * x

    def shrink(self, x, step):
        return np.sign(x) * np.maximum(np.abs(x) - step * self.l1, 0)

    def solve(self):
        """SciPy's L-BFGS-B, over the positive and negative parts so that L1 is smooth."""
        shape = self.zeros().shape

        def split(parts):
            plus, minus = parts.reshape(2, *shape)
            x, gradient = plus - minus, self.gradient(plus - minus)
            value = self.value(x) + (self.l1 * (plus + minus - np.abs(x))).sum()
            return value, np.ravel([self.l1 + gradient, self.l1 - gradient])

        size, options = 2 * self.zeros().size, {"ftol": 1e-15, "gtol": 1e-11, "maxiter": 20000}
        found = optimize.minimize(split, np.zeros(size), jac=True, bounds=[(0, None)] * size, options=options)
        return np.subtract(*found.x.reshape(2, *shape))

    def gap(self, model):
        return self.value(parameters(model)) / self.value(self.solve()) - 1


def parameters(model):
    return np.vstack([np.atleast_2d(model.coef_).T, model.intercept_])


def standardized(X, weights=None):
    """Return X in standard units, with the centres and scales. X has no gross values and no shared scale."""
    mean = np.average(X, axis=0, weights=weights)
    deviation = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))
    share = np.average(X != 0, axis=0, weights=weights)
    centre, scale = np.where(share.round(9) > round(2 / 3, 9), mean, 0), np.ones(X.shape[1])
    for j in np.flatnonzero(share):
        constant = deviation[j] <= 1e-11 * abs(mean[j])
        scale[j] = np.abs(X[:, j]).max() if constant else deviation[j] * np.sqrt((1 + 0.05 / share[j]) / 1.05)
    return (X - centre) / scale, centre, scale


def standard_gap(model, X, y, weights=None):
    """Return a classifier's or least-squares model's relative gap, in standard units and at `alpha_`."""
    Z, centre, scale = standardized(X.toarray() if sparse.issparse(X) else X, weights)
    x = parameters(model)
    x = np.vstack([x[:-1] * scale[:, None], x[-1] + centre @ x[:-1]])
    if not hasattr(model, "classes_"):
        mean = np.average(y, axis=0, weights=weights)
        deviation = np.sqrt(np.average((y - mean) ** 2, axis=0, weights=weights))
        x[-1] -= mean
        x, y = x / deviation, (y - mean) / deviation
    l1_ratio = {"l1": 1.0, "elasticnet": model.l1_ratio}.get(model.penalty, 0.0)
    f = Objective(Z, y, model.loss, model.alpha_, l1_ratio, weights)
    return f.value(x) / f.value(f.solve()) - 1


# Each method yields its iterates. `step(t)` is the size of step t, counted from 0. Rows come in turn.


def batches(n, size, epochs):
    return [np.arange(start, min(start + size, n)) for _ in range(epochs) for start in range(0, n, size)]


def cycle(n, size, count):
    return np.arange(size * count).reshape(count, size) % n


def gd(f, step, size, epochs):
    x = f.zeros()
    for t in range(epochs):
        x = f.shrink(x - step(t) * f.gradient(x), step(t))
        yield x


def sgd(f, step, size, epochs, momentum=0.0, nesterov=False):
    x, v, applied, due = f.zeros(), f.zeros(), f.zeros(), 0
    for t, rows in enumerate(batches(f.n, size, epochs)):
        g = f.gradient(x, rows)
        v = momentum * v - step(t) * g
        half = x + (momentum * v - step(t) * g if nesterov else v)
        due = due + f.l1 * step(t) / (1 - momentum)
        x = np.where(half > 0, np.maximum(0, half - due - applied), np.minimum(0, half + due - applied))
        applied += x - half
        yield x


def adagrad(f, step, size, epochs):
    x, squares = f.zeros(), f.zeros()
    for t, rows in enumerate(batches(f.n, size, epochs)):
        g = f.gradient(x, rows)
        squares += g**2
        rate = step(t) / np.sqrt(squares + 1e-10)
        x = f.shrink(x - rate * g, rate)
        yield x


def adam(f, step, size, epochs, beta_1=0.9, beta_2=0.999):
    x, v, q = f.zeros(), f.zeros(), f.zeros()
    for t, rows in enumerate(batches(f.n, size, epochs), 1):
        g = f.gradient(x, rows)
        v, q = beta_1 * v + (1 - beta_1) * g, beta_2 * q + (1 - beta_2) * g**2
        rate = step(t - 1) / (np.sqrt(q / (1 - beta_2**t)) + 1e-8)
        x = f.shrink(x - rate * v / (1 - beta_1**t), rate)
        yield x


def saga(f, step, size, epochs, route=None):
    x = f.zeros()
    table = np.array([f.loss_gradient(x, [i]) for i in range(f.n)])
    for t, rows in enumerate(route or batches(f.n, size, epochs)):
        fresh = np.array([f.loss_gradient(x, [i]) for i in rows])
        g = (fresh - table[rows]).mean(axis=0) + table.mean(axis=0) + f.l2 * x
        x = f.shrink(x - step(t) * g, step(t))
        table[rows] = fresh
        yield x


def svrg(f, step, size, epochs, inner_steps=None, anchor_size=None, lengths=None):
    x, t, first = f.zeros(), 0, 0
    for epoch in range(epochs):
        count = min(f.n, (anchor_size or f.n) * 2**epoch)
        anchor, mean = x, f.gradient(x, np.arange(first, first + count) % f.n)
        first += count
        for rows in cycle(f.n, size, lengths[epoch] if lengths else inner_steps or 2 * f.n // size):
            x = f.shrink(x - step(t) * (f.gradient(x, rows) - f.gradient(anchor, rows) + mean), step(t))
            t += 1
            yield x


def sarah(f, step, size, epochs, restart="last", plus=False, gamma=0.125, lengths=None):
    x, t = f.zeros(), 0
    for epoch in range(epochs):
        v, previous, first_norm = f.gradient(x), x, None
        for k, rows in enumerate(cycle(f.n, size, lengths[epoch] if lengths else f.n // size)):
            if k:
                v = v + f.gradient(x, rows) - f.gradient(previous, rows)
            previous, x = x, f.shrink(x - step(t) * v, step(t))
            norm = np.sum((x - previous) ** 2) / step(t) ** 2
            first_norm, t = first_norm or norm, t + 1
            yield x
            if plus and norm <= gamma * first_norm:
                break


def dynamic(f, step, size, epochs, rule="geometric", tau=1.1, theta=0.5):
    x, t, start, b = f.zeros(), 0, 0, max(size, 2 if rule == "norm_test" else 1)
    for _ in range(epochs):
        used = 0
        while used < f.n:
            rows = np.arange(start, start + b) % f.n
            g = f.gradient(x, rows)
            new = f.shrink(x - step(t) * g, step(t))
            if rule == "geometric":
                wanted = size * tau ** (t + 1)
            else:
                variance = sum(np.sum((f.gradient(x, [i]) - g) ** 2) for i in rows) / (b - 1)
                wanted = max(b, variance / (theta**2 * np.sum(((x - new) / step(t)) ** 2)))
            x, t, start, used, b = new, t + 1, start + b, used + b, int(min(f.n, np.ceil(wanted)))
            yield x
