import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from sksg import SGClassifier, solvers
from sksg.core.penalty import Penalty, least_subgradient
from tests.reference import Objective
from tests.samples import make

PENALTY = Penalty(0.3, 0.7, n_weights=4)


@pytest.mark.parametrize("seed", range(5))
def test_the_proximal_step_minimises_what_defines_it(seed):
    x, step, l1 = np.random.default_rng(seed).normal(size=5), 2.0, np.array([0.3] * 4 + [0])
    found = PENALTY.prox(x.copy(), step)
    for k in range(5):
        best = optimize.minimize_scalar(
            lambda v, k=k: l1[k] * abs(v) + (v - x[k]) ** 2 / (2 * step), tol=1e-12
        )
        assert found[k] == pytest.approx(best.x, abs=1e-6)
    assert_allclose(least_subgradient(found, (found - x) / step, l1), 0, atol=1e-15)


@pytest.mark.parametrize("seed", range(5))
def test_slopes_match_differences(seed):
    (x, move), t, h = np.random.default_rng(seed).normal(size=(2, 5)), 0.8, 1e-6
    l2_rise, l2_slope, l1_rise, l1_slope = PENALTY.along(x, move)(t)
    assert l2_rise + l1_rise == pytest.approx(PENALTY(x + t * move) - PENALTY(x))
    assert l2_slope + l1_slope == pytest.approx(
        (PENALTY(x + (t + h) * move) - PENALTY(x + (t - h) * move)) / (2 * h)
    )
    assert PENALTY.add_gradient(np.zeros(5), x + t * move) @ move == pytest.approx(l2_slope)


@pytest.mark.parametrize("layout", [np.asarray, lambda X: dask.array.from_array(X, (25, -1))])
def test_a_problem_changes_its_penalty(layout):
    (X, y), x, found = make(), np.linspace(-1, 1, 7), []

    class Spy(solvers.GD):
        def epochs(self, problem, run):
            for penalty in (Penalty(0.1, 0.4), problem.penalty):
                problem.set_penalty(penalty)
                found.append((problem.value(x), problem.hessian(x)(x)))
            return super().epochs(problem, run)

    SGClassifier(solver=Spy(), alpha=0.01, standardize=False, max_iter=1, tol=None).fit(layout(X), y)
    expected = Objective(X, y, "log_loss", 0.5, 0.2), Objective(X, y, "log_loss", 0.01)
    for (value, product), f in zip(found, expected, strict=True):
        assert value == pytest.approx(f.value(x[:, None]))
        differences = (f.gradient(x[:, None] * (1 + 1e-6)) - f.gradient(x[:, None] * (1 - 1e-6))) / 2e-6
        assert_allclose(product, differences.ravel(), rtol=1e-6)
