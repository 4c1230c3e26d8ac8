"""For a loss with a kink, `optimality_` bounds the gap to a linear or quadratic program's optimum."""

import numpy as np
import pytest
from scipy import sparse

from sksg import SGRegressor
from sksg.solvers import sdca
from sksg.solvers.newton import reuse
from tests.samples import short_budget
from tests.solvers.programs import program

PENALISED = ("l2", "l1", "elasticnet")
# On these, the objective is flat behind a row at its kink, so the Newton decrement misses up to 40% of it.
FLAT = [150, 410, 648, 676, 789]


def bounded(problem, model):
    return problem.gap(model) <= model.optimality_ + problem.rounding()


@pytest.mark.parametrize("seeds", [range(150), range(150, 300), FLAT], ids=str)
def test_newton_converges_and_bounds_its_gap(seeds):
    for seed in seeds:
        problem = program(seed)
        model = problem.fitted(solver="newton")
        assert model.converged_ and model.optimality_ <= 1e-3 and bounded(problem, model), seed


@pytest.mark.parametrize("tol", [0.1, 1e-7])
@pytest.mark.usefixtures("either_backend")
def test_the_bound_holds_for_any_tolerance(tol):
    for seed in range(300, 325):
        problem = program(seed, PENALISED)  # Near an optimum of zero, so small a gap is below rounding.
        model = problem.fitted(sparse.csr_array, solver="newton", tol=tol)
        assert model.converged_ and model.optimality_ <= tol and bounded(problem, model), seed


@short_budget
def test_the_bound_holds_without_the_whole_hessian(monkeypatch):
    monkeypatch.setattr(reuse, "MAX_MATRIX", 0)
    problems = [program(seed) for seed in (*range(400, 440), *FLAT)]
    fits = [(problem, problem.fitted(solver="newton", max_iter=100)) for problem in problems]
    claims = [bounded(*fit) for fit in fits if fit[1].converged_]
    assert all(claims) and len(claims) > 0.8 * len(fits)


def test_sdca_bounds_its_own_gap(monkeypatch):
    class HandoverError(Exception):
        pass

    def refuse(*_):
        raise HandoverError

    monkeypatch.setattr(sdca, "newton_epochs", refuse)
    claims = 0
    for seed in range(500, 600):
        problem = program(seed, PENALISED)
        try:
            model = problem.fitted(solver="sdca")
        except HandoverError:
            continue
        claims += 1
        assert model.converged_ and model.optimality_ <= 1e-3 and bounded(problem, model), seed
    assert claims > 40


@short_budget
def test_the_check_of_a_stochastic_solver_bounds_its_gap():
    problems = [program(seed) for seed in range(700, 760)]
    fits = [(problem, problem.fitted(solver="sgd", tol=0.02, max_iter=200)) for problem in problems]
    claims = [bounded(*fit) for fit in fits if fit[1].converged_]
    assert all(claims) and len(claims) > 15


@short_budget
@pytest.mark.parametrize("seed", FLAT)
def test_the_check_is_not_deceived_by_a_flat_objective(seed):
    problem = program(seed)
    model = problem.fitted(solver="newton", max_iter=10, tol=None)
    model.set_params(solver="sgd", eta0=1e-12, tol=1e-3, warm_start=True)
    model.fit(problem.f.X, problem.f.y, sample_weight=problem.weights)
    assert model.converged_ == (problem.gap(model) <= 1e-3)


@pytest.mark.parametrize("noise", [0, 1e-12, 1e-8, 1e-4])
@pytest.mark.parametrize("penalty", ["l2", "l1", None])
@pytest.mark.parametrize("loss", ["quantile", "epsilon_insensitive"])
def test_a_nearly_perfect_fit_converges(loss, penalty, noise):
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(5000, 5)), rng.normal(size=5)
    model = SGRegressor(loss, penalty=penalty, epsilon=0.0)
    model.fit(X, X @ slopes + 3 + noise * rng.normal(size=5000))
    assert model.converged_ and np.abs(model.coef_ - slopes).max() < 1e-9 + noise
