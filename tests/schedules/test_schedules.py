import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksg import SGRegressor, schedules
from tests import reference
from tests.reference import Objective, parameters
from tests.samples import estimator, make

X, y = make("regression", n=40)
F = Objective(X, y, "squared_error", alpha=0.1)


def fit(**given):
    shared = {"alpha": 0.1, "eta0": 0.05, "max_iter": 6, "tol": None, "shuffle": False, "standardize": False}
    return SGRegressor(**shared | given).fit(X, y)


@pytest.mark.parametrize(
    ("rule", "step"),
    [
        ("constant", lambda t: 0.05),
        ("invscaling", lambda t: 0.05 / (t + 1) ** 0.25),
        (schedules.InvScaling(0.5), lambda t: 0.05 / (t + 1) ** 0.5),
        ("optimal", lambda t: 1 / (0.1 * (t + 200))),
        ("exponential", lambda t: 0.05 * 0.95 ** (t // 40)),
        (schedules.Exponential(0.5), lambda t: 0.05 * 0.5 ** (t // 40)),
    ],
)
def test_fixed_schedules(rule, step):
    model = fit(learning_rate=rule)
    assert_allclose(parameters(model), list(reference.sgd(F, step, 1, 6))[-1], atol=1e-12)
    assert_allclose(model.history_["step"], [step(40 * epoch) for epoch in range(6)])


def test_a_number_is_a_constant_step():
    assert_allclose(parameters(fit(learning_rate=0.05, eta0="auto")), parameters(fit()))


def test_bold_driver():
    history = fit(learning_rate="bold_driver", eta0=0.2, max_iter=20, exact_history=True).history_
    fell = np.diff([F.value(F.zeros()), *history["objective"]])[:-1] < 0
    assert fell.any() and not fell.all()
    assert_allclose(history["step"][1:] / history["step"][:-1], np.where(fell, 1.05, 0.5))
    assert_allclose(np.diff(history["passes"]), 2)


def test_bold_driver_recovers_from_overflow():
    assert F.gap(fit(learning_rate="bold_driver", eta0=1e5, max_iter=1000)) < 0.05


def test_adaptive_cuts_on_plateaus_until_the_optimum():
    model = fit(learning_rate="adaptive", eta0=0.1, max_iter=1000, tol=2e-3, shuffle=True, random_state=0)
    ratios = model.history_["step"][1:] / model.history_["step"][:-1]
    assert set(ratios.round(9)) == {0.2, 1}
    assert np.diff(np.flatnonzero(ratios < 1)).min() >= 5
    assert model.converged_ and F.gap(model) < 2e-3


def test_armijo():
    x = F.zeros()
    for _ in range(6):
        step, g = 8.0, F.gradient(x)
        while F.value(x - step * g) > F.value(x) - 1e-4 * step * np.sum(g**2):
            step /= 2
        x = x - step * g
    assert_allclose(parameters(fit(solver="gd", learning_rate="armijo", eta0=8.0)), x, atol=1e-12)


def test_exact_search_on_a_quadratic():
    x, hessian = F.zeros(), F.A.T @ F.A / F.n + np.diag(F.l2[:, 0])
    for _ in range(6):
        g = F.gradient(x)
        x = x - np.sum(g * g) / np.sum(g * (hessian @ g)) * g
    assert_allclose(parameters(fit(solver="gd", learning_rate="exact", eta0="auto")), x, atol=1e-9)


def test_exact_search_makes_gradients_orthogonal():
    X, y = make("binary")
    fits = (
        estimator(solver="gd", learning_rate="exact", max_iter=k, tol=None, standardize=False) for k in (2, 3)
    )
    first, second = (Objective(X, y).gradient(parameters(model.fit(X, y))).ravel() for model in fits)
    assert abs(first @ second) < 1e-8 * first @ first


def test_gd_steps_by_one_over_l():
    model = fit(solver="gd", learning_rate="constant", eta0="auto")
    assert 1 / model.eta0_ == pytest.approx(np.linalg.eigvalsh(F.A.T @ F.A / F.n)[-1] + 0.1, rel=0.02)
