"""Dual coordinate ascent, with and without Newton's method behind it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn.linear_model import QuantileRegressor
from sklearn.preprocessing import normalize

from sksg import SGClassifier, SGRegressor, solvers
from sksg.fitting.strength import path
from sksg.solvers import sdca
from tests import awkward
from tests.samples import PENALTIES, make, short_budget
from tests.solvers.programs import program
from tests.solvers.test_default import AWKWARD, KINKED, SMOOTH, excess

CASES = [case for case in SMOOTH + KINKED if case[0] != "poisson"]


@pytest.fixture
def alone(monkeypatch):
    monkeypatch.setattr(sdca, "newton_epochs", lambda *_: pytest.fail("Newton's method took over"))


def model_for(case, **given):
    kind = SGClassifier if case[1] else SGRegressor
    return kind(case[0], **{"solver": "sdca", "epsilon": 0.3, "random_state": 0} | given)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("case", [*SMOOTH[::3], SMOOTH[5], *KINKED[1::2]], ids=str)
def test_it_reaches_the_optimum_alone(case, penalty, layout, alone):
    X, y, _ = awkward.make(["counts"], case[1], False, 0)
    model = model_for(case, penalty=penalty, alpha=1e-3, solver=solvers.SDCA(patience=1e4)).fit(layout(X), y)
    assert model.converged_ and excess(model, X, y) <= (1e-3 if case in KINKED else 1e-6)


@short_budget
def test_it_claims_no_more_than_is_so(monkeypatch):
    """Its claims must be true, and there must be claims: with Newton's help, and by its own duality gap."""
    handovers, claims, newton_epochs = [], [], sdca.newton_epochs
    monkeypatch.setattr(sdca, "newton_epochs", lambda *given: handovers.append(1) or newton_epochs(*given))

    @settings(max_examples=60, deadline=None, derandomize=True)
    @given(case=st.sampled_from(CASES), **AWKWARD)
    def check(case, traits, log_alpha, layout, seed, **given):
        X, y, weights = awkward.make(traits, case[1], False, seed)
        handovers.clear()
        model = model_for(case, alpha=10**log_alpha, **given).fit(layout(X), y, sample_weight=weights)
        claims.append((model.converged_, model.converged_ and not handovers))
        assert not model.converged_ or excess(model, X, y, weights) <= (1e-3 if case in KINKED else 1e-6)

    check()
    converged, by_itself = np.mean(claims, axis=0)
    assert converged > 0.95 and by_itself > 0.25


def test_a_signal_between_two_close_columns_is_not_taken_for_convergence():
    X, y, _ = awkward.make(["collinear"], 0, False, 417)
    model = model_for(("quantile", 0), penalty="l1", alpha=1e-7).fit(X, y)
    assert excess(model, X, y) <= 1e-3


def test_a_wide_hinge_with_l1_matches_the_linear_program(alone):
    X, y = make(n=120, d=400, density=0.05)
    model = model_for(
        KINKED[0], penalty="l1", alpha=3e-3, standardize=False, solver=solvers.SDCA(patience=1e4)
    )
    model.fit(sparse.csr_array(X), y)
    A = (2 * y - 1)[:, None] * np.column_stack([X, np.ones(120)])
    costs = np.r_[np.tile(np.r_[np.full(400, 3e-3), 0], 2), np.full(120, 1 / 120)]
    least = optimize.linprog(costs, -np.hstack([A, -A, np.eye(120)]), -np.ones(120)).fun
    losses = np.maximum(1 - A @ np.append(model.coef_, model.intercept_), 0)
    assert model.converged_ and losses.mean() + 3e-3 * np.abs(model.coef_).sum() <= least * 1.001


@pytest.mark.parametrize(
    ("task", "given", "width", "layout", "kind"),
    [
        ("binary", {}, 2500, sparse.csr_array, solvers.SDCA),
        ("binary", {"penalty": "elasticnet"}, 2500, sparse.csr_array, solvers.SDCA),
        ("binary", {"penalty": "l1"}, 2500, sparse.csr_array, solvers.Newton),
        ("binary", {"loss": "hinge"}, 300, np.asarray, solvers.SDCA),
        ("binary", {"loss": "hinge"}, 30, np.asarray, solvers.Newton),
        ("multiclass", {"penalty": "l1"}, 800, np.asarray, solvers.SDCA),
        ("multiclass", {}, 800, np.asarray, solvers.Newton),
    ],
)
def test_when_auto_takes_it(task, given, width, layout, kind):
    X, y = make(task, d=width, density=0.3)
    model = SGClassifier(alpha=1e-2, **given).fit(layout(X), y)
    assert isinstance(model.solver_, kind) and model.converged_


@pytest.mark.parametrize(("seed", "noise", "alpha"), [(24, 0.1, 0.1), (26, 1, 1e-3)])
def test_a_median_with_l1_on_correlated_columns(seed, noise, alpha):
    rng = np.random.default_rng(seed)
    X = noise * rng.normal(size=(100, 300)) + rng.normal(size=(100, 1))
    X += 0.5 * rng.normal(size=(100, 5)) @ rng.normal(size=(5, 300))
    y = X[:, :5].sum(axis=1) + rng.normal(size=100)
    model = SGRegressor("quantile", penalty="l1", alpha=alpha, random_state=0).fit(X, y)
    Z, target = (X - X.mean(axis=0)) / X.std(axis=0), y / y.std()
    exact = QuantileRegressor(alpha=alpha).fit(Z, target)
    least = np.abs(exact.predict(Z) - target).mean() / 2 + alpha * np.abs(exact.coef_).sum()
    assert model.converged_ and model.history_["objective"][-1] <= least * 1.001


def test_slopes_that_rest_while_weights_move():
    problem = program(8)
    model = problem.fitted(solver="sdca")
    assert model.converged_ and problem.gap(model) <= 1e-3


def texts(n=400, width=3000):
    """Return separable rows of unit norm, whose words lean towards one of three classes, and new ones."""
    rng = np.random.default_rng(0)
    y, rates = np.arange(3 * n) % 3, rng.lognormal(0, 0.7, (3, width)) * 4 / np.arange(10, width + 10)
    X = sparse.csr_array(normalize(rng.poisson(2 * rates[y]).astype(float)))
    return X[:n], y[:n], X[n:], y[n:]


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", ["hinge", "quantile", "epsilon_insensitive"])
def test_its_path_of_a_smoothed_loss_is_that_of_newton(loss, penalty, monkeypatch):
    solve, ratios = path.SmoothedDualPath.solve, []

    def compared(self, level, guess=None):
        value = self.steps.value(solve(self, level))
        self._here, self._accuracy, accuracy = None, 1e-6, self._accuracy
        here, self._accuracy = path.Path.solve(self, level), accuracy
        ratios.append(value / self.steps.value(here))
        return here

    monkeypatch.setattr(path.SmoothedDualPath, "solve", compared)
    X, y, *_ = texts(60)
    kind = SGClassifier if loss == "hinge" else SGRegressor
    kind(loss, penalty=penalty, solver="sdca", random_state=0).fit(X, y, sample_weight=1 + y)
    assert len(ratios) > 1 and max(ratios) < 1.005


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_the_search_for_alpha_does_not_walk_along_a_hard_margin(loss):
    X, y, new, labels = texts()
    model = SGClassifier(loss, random_state=0).fit(X, y)
    hard = SGClassifier(loss, alpha=model.alpha_ / 100, random_state=0).fit(X, y)
    assert isinstance(model.solver_, solvers.SDCA) and model.converged_ and len(model.path_["alpha"]) <= 4
    assert np.linalg.norm(model.coef_) < 0.97 * np.linalg.norm(hard.coef_)
    assert model.score(new, labels) > hard.score(new, labels) - 0.01
