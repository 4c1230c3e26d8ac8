"""The published guarantees hold, on a least-squares problem whose constants are known exactly."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose

from sksg import SGClassifier, SGRegressor, solvers
from sksg.schedules import Optimal
from tests.reference import Objective, parameters
from tests.samples import make, short_budget

pytestmark = short_budget

N, ALPHA = 100, 0.2
X = np.random.default_rng(0).uniform(-1, 1, (N, 4)) * [1, 1, 0.7, 0.5]
y = X @ [3, -2, 1, 4] + np.random.default_rng(1).standard_normal(N)
HESSIAN = X.T @ X / N + ALPHA * np.eye(4)
BEST = np.linalg.solve(HESSIAN, X.T @ y / N)
c, L = np.linalg.eigvalsh(HESSIAN)[[0, -1]]
Lm = (X**2).sum(axis=1).max() + ALPHA
V = np.mean([norm((a @ BEST - b) * a + ALPHA * BEST) ** 2 for a, b in zip(X, y, strict=True)])


def fit(solver, epochs, seed=0, y=y, **given):
    shared = {"alpha": ALPHA, "fit_intercept": False, "standardize": False, "tol": None}
    return SGRegressor(solver=solver, max_iter=epochs, random_state=seed, **shared | given).fit(X, y).coef_


def excess(w):
    return (w - BEST) @ HESSIAN @ (w - BEST) / 2


def distance(w):
    return norm(w - BEST) ** 2


def expected(measure, solver, epochs, seeds=60, **given):
    return np.mean([measure(fit(solver, epochs, seed, **given)) for seed in range(seeds)])


@pytest.mark.parametrize("given", [{"eta0": 1 / L}, {"learning_rate": "exact"}], ids=["fixed", "exact"])
def test_gd_contracts(given):
    values = np.array([excess(0 * BEST), *(excess(fit("gd", k, **given)) for k in range(1, 8))])
    assert (values[1:] <= (1 - c / L) * values[:-1]).all()


def test_gd_with_armijo_never_rises():
    values = [excess(fit("gd", k, learning_rate="armijo", eta0=50.0)) for k in range(1, 12)]
    assert (np.diff([excess(0 * BEST), *values]) < 0).all()


def test_the_noise_floor_falls_as_one_over_the_batch():
    step, sizes = 1 / (4 * Lm), np.array([1, 4, 20])
    floors = np.array(
        [expected(distance, solvers.SGD(replace=True), 60, 200, eta0=step, batch_size=int(b)) for b in sizes]
    )
    assert (floors <= 2 * step * V / (c * sizes)).all()
    assert np.polyfit(np.log(sizes), np.log(floors), 1)[0] == pytest.approx(-1, abs=0.12)


def test_inverse_steps_give_the_one_over_k_rate():
    epochs, given = np.array([5, 20, 80]), {"learning_rate": Optimal(alpha=c), "eta0": 1 / (2 * Lm)}
    errors = np.array([expected(distance, solvers.SGD(replace=True), int(k), 150, **given) for k in epochs])
    assert (errors <= V / (c**2 * N * epochs)).all()
    assert np.polyfit(np.log(epochs), np.log(errors), 1)[0] == pytest.approx(-1, abs=0.15)


@pytest.mark.parametrize("rule", ["geometric", "norm_test"])
def test_dynamic_sampling_converges_linearly(rule):
    solver, step = solvers.Dynamic(rule=rule), 1 / (L + Lm / 4)
    early, late = (expected(excess, solver, k, 20, eta0=step, batch_size=4) for k in (15, 35))
    assert late <= (1 - step * c) ** 20 * early


def test_svrg_ii_halves_the_excess_per_cycle():
    solver = solvers.SVRG(option="II", inner_steps=int(50 * Lm / c) + 1, replace=True)
    for k in (1, 4, 16):
        assert expected(excess, solver, k, eta0=0.1 / Lm) <= 0.5**k * excess(0 * BEST)


def test_svrg_i_contracts():
    step = c / (20 * Lm**2)
    m = int(2 / (step * c))
    factor = (1 - 2 * step * c * (1 - step * Lm)) ** m + 4 * step * Lm**2 / (c * (1 - step * Lm))
    assert factor < 0.25
    for k in (1, 8):
        solver = solvers.SVRG(inner_steps=m, replace=True)
        assert expected(distance, solver, k, 20, eta0=step) <= factor**k * distance(0 * BEST)


def test_saga_converges_linearly():
    rate, start = 1 - min(1 / (4 * N), c / (3 * Lm)), distance(0 * BEST) + 2 * N * excess(0 * BEST) / (3 * Lm)
    for k in (5, 60):
        assert expected(distance, solvers.SAGA(replace=True), k, eta0=1 / (3 * Lm)) <= rate ** (N * k) * start


def test_sarah_shrinks_the_gradient():
    step, m = 1 / (2 * Lm), 200
    factor = 1 / (c * step * (m + 1)) + step * Lm / (2 - step * Lm)
    assert factor < 0.5

    def squared_gradient(w):
        return norm(HESSIAN @ (w - BEST)) ** 2

    for k in (1, 12):
        mean = expected(squared_gradient, solvers.SARAH(inner_steps=m, replace=True), k, eta0=step)
        assert mean <= factor**k * squared_gradient(0 * BEST)


def test_adagrad_moves_no_coordinate_more_than_its_step():
    path = [0 * BEST, *(fit("adagrad", k, eta0=0.3, batch_size=N) for k in range(1, 10))]
    moves = np.abs(np.diff(path, axis=0))
    assert moves.max() <= 0.3
    assert_allclose(moves[0], 0.3, rtol=1e-6)


def test_adams_first_step():
    g = -HESSIAN @ BEST
    assert_allclose(fit("adam", 1, eta0=0.01, batch_size=N), -0.01 * g / (np.abs(g) + 1e-8))


def test_aprox_is_sgd_for_tiny_steps():
    given = {"eta0": 1e-5, "learning_rate": "constant"}
    assert_allclose(fit("aprox", 2, **given), fit("sgd", 2, **given))


@pytest.mark.parametrize("step", [1.0, 1e3, 1e9])
def test_aprox_never_moves_away_from_an_exact_solution(step):
    model = SGRegressor(solver="aprox", eta0=step, penalty=None, fit_intercept=False, standardize=False)
    distances = [distance(model.partial_fit(X[[i]], X[[i]] @ BEST).coef_) for i in range(N)]
    assert (np.diff([distance(0 * BEST), *distances]) <= 0).all()
    assert distances[-1] < 0.2 * distance(0 * BEST)


def test_stochastic_armijo_converges_under_interpolation():
    w = fit("sgd", 20, y=X @ BEST, learning_rate="armijo", eta0=100.0, batch_size=2, penalty=None)
    assert distance(w) < 1e-12


def test_trish_step_length_is_continuous():
    solver, slopes = solvers.TRish(pilot=False), np.geomspace(0.05, 10, 40)
    unit = y / norm(X.T @ y / N)
    lengths = [norm(fit(solver, 1, y=slope * unit, eta0=0.1, batch_size=N)) for slope in slopes]
    assert_allclose(lengths, 0.1 * np.clip(1, 0.5 * slopes, 4 * slopes))


def test_trish_with_equal_gammas_is_sgd():
    solver = solvers.TRish(gamma_1=2, gamma_2=2, pilot=False)
    assert_allclose(fit(solver, 2, eta0=0.05, batch_size=5), fit("sgd", 2, eta0=0.1, batch_size=5))


def test_trish_on_all_rows_contracts():
    solver, step = solvers.TRish(pilot=False), 1 / (4 * L)
    values = np.array([excess(fit(solver, k, eta0=step, batch_size=N)) for k in range(1, 20)])
    assert (values[1:] <= (1 - step * 0.5 * c) * values[:-1]).all()


def test_skewed_noise_biases_trish():
    model = SGRegressor(solver=solvers.TRish(pilot=False), eta0=1e-4, batch_size=1, max_iter=30, tol=None)
    model.set_params(standardize=False, random_state=0).fit(
        np.zeros((1000, 1)), 10.0 * (np.arange(1000) < 100)
    )
    assert model.intercept_[0] == pytest.approx(0.137, abs=0.01)


def trust_region_history(solver, seed):
    X, y = make(n=2000, seed=seed)
    model = SGClassifier("sigmoid_squared", solver=solver, standardize=False, tol=None, random_state=seed)
    model.set_params(max_iter=1500, exact_history=solver == "storm").fit(X, y)
    return model.history_, norm(Objective(X, y, model.loss).gradient(parameters(model)))


@pytest.mark.parametrize("seed", range(3))
def test_storm_never_rises_on_all_rows(seed):
    history, slope = trust_region_history("storm", seed)
    whole = history["sample_size"][1:] == 2000
    assert (np.diff(history["objective"])[whole] <= 0).all()
    assert slope < 1e-6


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("solver", ["sirtr", "iretr"])
def test_invariants_of_inexact_restoration(solver, seed):
    n, (history, slope) = 2000, trust_region_history(solver, seed)
    theta, accepted, value = history["theta"], history["accepted"], history["objective"]
    sizes = [200]
    for taken, size in zip(accepted, history["sample_size"], strict=True):
        sizes.append(size if taken else sizes[-1])
    before, after = np.array(sizes[:-1]), np.array(sizes[1:])

    assert theta[-1] > 0 and (np.diff(theta) <= 0).all()
    assert (history["predicted"] >= 0.1 * (np.minimum(n, np.ceil(1.2 * before)) - before) / n - 1e-12).all()
    merit_change = theta[1:] * np.diff(value) - (1 - theta[1:]) * (after - before)[1:] / n
    assert (merit_change <= 1e-15).all()
    assert after.min() >= 200 and after[-1] == n and (after[before == n] == n).all()
    assert (np.diff(value)[before[1:] == n] <= 0).all()
    assert slope < 1e-6


@pytest.mark.parametrize("solver", ["sirtr", "iretr"])
def test_the_merit_weight_falls_when_samples_disagree(solver):
    """On a large loss, a new sample's value can dwarf the progress in size."""
    X, y = make("regression", n=2000)
    model = SGRegressor(solver=solver, standardize=False, max_iter=40, tol=None, random_state=0)
    history = model.fit(X, 30 * y).history_
    assert history["theta"][-1] < 0.9
    assert (history["predicted"] > 0).all()
