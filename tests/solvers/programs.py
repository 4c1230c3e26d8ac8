"""Seeded problems whose loss has a kink, and their optima as linear or quadratic programs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from sksg import SGClassifier, SGRegressor
from tests.reference import Objective, parameters

_L1_RATIOS = {"l2": 0.0, "l1": 1.0, "elasticnet": 0.15, None: 0.0}


@dataclass
class Program:
    f: Objective
    weights: np.ndarray | None
    settings: dict

    def fitted(self, layout=np.asarray, **given):
        kind = SGClassifier if self.f.loss == "hinge" else SGRegressor
        model = kind(**self.settings | given, standardize=False, random_state=0)
        return model.fit(layout(self.f.X), self.f.y, sample_weight=self.weights)

    def gap(self, model):
        """Return how far the model is above the optimum, as `tol` measures it."""
        return (self.f.value(parameters(model)) - self._least) / self._unit

    def rounding(self):
        """Return what the rounding of the scores adds to `gap`."""
        return 1e-14 / self._unit

    @cached_property
    def _least(self):
        return self.f.value(self._optimum())

    @property
    def _unit(self):
        return max(self._least, 1e-10 * self.f.value(self.f.zeros()))

    def _optimum(self):
        """The unknowns are the parameters, then a bound on each row's loss and on each weight's size."""
        f, intercept = self.f, self.settings["fit_intercept"]
        (n, d), y, p = f.X.shape, f.Y[:, 0], f.parameter
        A, size = f.A[:, : d + intercept], d + intercept
        lines = {  # The slopes and values at zero of the lines whose maximum is the loss.
            "hinge": lambda: [(-y, 1 + 0 * y), (0, 0 * y)],
            "quantile": lambda: [(-p, p * y), (1 - p, (p - 1) * y)],
            "epsilon_insensitive": lambda: [(-1, y - p), (1, -y - p), (0, 0 * y)],
        }[f.loss]()
        sized = d if f.l1.any() else 0
        G = np.block(
            [[np.reshape(slope, (-1, 1)) * A, -np.eye(n), np.zeros((n, sized))] for slope, _ in lines]
            + [[sign * np.eye(sized, size), np.zeros((sized, n)), -np.eye(sized)] for sign in (1, -1)]
        )
        h = np.concatenate([*(-level for _, level in lines), np.zeros(2 * sized)])
        c = np.concatenate([np.zeros(size), f.s, n * f.l1[:sized, 0]])
        if f.l2.any():
            found = _interior_point(np.append(n * f.l2[:size, 0], np.zeros(n + sized)), c, G, h)
        else:
            found = optimize.linprog(c, G, h, bounds=(None, None), method="highs-ipm").x
        return np.append(found[:size], np.zeros(1 - intercept))[:, None]


def _interior_point(q, c, G, h):
    """Minimise `q.x^2 / 2 + c.x` subject to `G x <= h`, by primal-dual path following."""
    x, slack, dual = np.zeros(len(c)), np.ones(len(h)), np.ones(len(h))
    for _ in range(200):
        excess, target = G @ x + slack - h, 0.1 * (slack @ dual) / len(h)
        if slack @ dual < 1e-8 * (q @ x**2 / 2 + c @ x) + 1e-18 and np.abs(excess).max() < 1e-12:
            return x
        pull = (target + dual * excess) / slack
        matrix = np.diag(q) + (G.T * (dual / slack)) @ G
        matrix += 1e-15 * np.diag(matrix.diagonal())
        move = np.linalg.solve(matrix, -(q * x + c + G.T @ pull))
        slack_move, dual_move = -excess - G @ move, pull - dual + dual / slack * (G @ move)
        step = 1 / max(1.0, *(-1.01 * (a / b).min() for a, b in ((slack_move, slack), (dual_move, dual))))
        x, slack, dual = x + step * move, slack + step * slack_move, dual + step * dual_move
    raise AssertionError("The reference solver did not converge.")


def program(seed, penalties=tuple(_L1_RATIOS)):
    """Many have no noise, a weak penalty or few rows per weight, which leave the objective nearly flat."""
    rng = np.random.default_rng(seed)

    def one_of(*options):
        return options[rng.integers(len(options))]

    n, d = one_of((60, 2), (60, 5), (100, 5), (40, 12), (20, 30))
    X = rng.standard_t(one_of(3, 100), (n, d)) + one_of(0, 0, 3) * rng.normal(size=(n, 1))
    X = X * 10 ** (one_of(0, 0, 1) * rng.uniform(-1, 1, d)) + one_of(0, 0, 2)
    y = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(size=d) / d**0.5
    y += one_of(0, 0.01, 0.3, 1) * rng.normal(size=n) + one_of(0, 1)
    loss, penalty = one_of("hinge", "quantile", "epsilon_insensitive"), one_of(*penalties)
    alpha, weights = 10 ** rng.uniform(-6, -1), one_of(None, None, rng.lognormal(0, 1, n))
    settings = {"loss": loss, "penalty": penalty, "alpha": alpha, "fit_intercept": one_of(True, True, False)}
    if loss == "hinge":
        y, parameter = (y > np.quantile(y, one_of(0.5, 0.85))).astype(int), None
    elif loss == "quantile":
        parameter = settings["quantile"] = one_of(0.1, 0.5, 0.8)
    else:
        parameter = settings["epsilon"] = one_of(0.01, 0.1, 0.3)
    f = Objective(X, y, loss, alpha if penalty else 0.0, _L1_RATIOS[penalty], weights, parameter)
    return Program(f, weights, settings)
