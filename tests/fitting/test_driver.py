import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from sksg import SGClassifier, SGRegressor, solvers
from tests.reference import Objective, parameters
from tests.samples import NAMES, make


@pytest.mark.parametrize("solver", NAMES)
def test_history(solver):
    X, y = make()
    model = SGClassifier(solver=solver, max_iter=4, tol=None, standardize=False, random_state=0)
    free = pd.DataFrame(model.fit(X, y).history_)
    exact = pd.DataFrame(model.set_params(exact_history=True).fit(X, y, X_val=X[:9], y_val=y[:9]).history_)

    assert list(free)[:5] == ["objective", "passes", "seconds", "step", "sample_size"]
    assert (model.n_iter_, model.t_, model.converged_) == (4, 4 * len(X) + 1, False)
    assert free.seconds.is_monotonic_increasing and free.passes.is_monotonic_increasing
    assert_allclose(free.passes, exact.passes)
    assert exact.objective.iloc[-1] == pytest.approx(Objective(X, y).value(parameters(model)))
    assert exact.validation_loss.iloc[-1] == pytest.approx(log_loss(y[:9], model.predict_proba(X[:9])))


@pytest.mark.parametrize(
    ("solver", "passes"), [("gd", [1, 2]), ("sgd", [1, 2]), ("saga", [2, 3]), ("svrg", [5, 10])]
)
def test_history_costs_no_pass(solver, passes):
    model = SGClassifier(solver=solver, eta0=0.05, max_iter=2, tol=None, random_state=0).fit(*make())
    assert_allclose(model.history_["passes"], passes)


@pytest.mark.parametrize("own_set", [False, True])
def test_early_stopping_keeps_the_best_epoch(own_set):
    X, y = make(n=120, d=80)
    held_out = {"X_val": X[60:], "y_val": y[60:]} if own_set else {}
    model = SGClassifier(eta0=0.01, early_stopping=True, validation_fraction=0.3, random_state=0)
    losses = model.fit(X[:60], y[:60], **held_out).history_["validation_loss"]
    assert 5 < model.n_iter_ < 1000
    assert model.t_ == 1 + model.n_iter_ * (60 if own_set else 42)
    if own_set:
        assert log_loss(y[60:], model.predict_proba(X[60:])) == pytest.approx(losses.min())


def test_a_spent_budget_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        assert not SGClassifier(alpha=1e-4, max_iter=2).fit(*make()).converged_
    assert caught[0].filename == __file__


@pytest.mark.parametrize("eta0", [1e-9, 0.3])
def test_a_plateau_short_of_the_optimum_warns(eta0):
    with pytest.warns(ConvergenceWarning, match="stopped falling"):
        model = SGClassifier(eta0=eta0, random_state=0).fit(*make())
    assert model.n_iter_ < 100 and not model.converged_


def test_an_automatic_step_that_blows_up_is_cut():
    class Rash(solvers.SAGA):
        def first_step(self, problem, run):
            return 1000.0

    X, y = make("regression")
    model = SGRegressor(solver=Rash(), standardize=False, random_state=0).fit(X, y)
    assert model.eta0_ < 1 and Objective(X, y, "squared_error").gap(model) < 1.5e-6


def test_a_perfect_fit_ends():
    X = make()[0]
    model = SGRegressor(penalty=None).fit(X, X @ np.arange(6))
    assert model.converged_ and model.n_iter_ < 60
    assert_allclose(model.coef_, np.arange(6), atol=1e-6)


def test_verbose_prints_a_line_per_epoch(capsys):
    SGClassifier(max_iter=3, tol=None).fit(*make())
    assert capsys.readouterr().out == ""
    SGClassifier(max_iter=3, tol=None, verbose=1).fit(*make())
    assert capsys.readouterr().out.count("objective") == 3


@pytest.mark.parametrize("given", [{"early_stopping": True}, {"loss": "perceptron"}], ids=str)
def test_running_out_of_epochs_before_a_plateau_warns(given):
    with pytest.warns(ConvergenceWarning, match="plateau") as caught:
        SGClassifier(max_iter=2, **given).fit(*make())
    assert caught[0].filename == __file__


def test_a_chunk_that_ends_worse_warns():
    X, y = make("regression", n=200)
    with pytest.warns(ConvergenceWarning, match="eta0"):
        SGRegressor(eta0=0.27, random_state=0).partial_fit(X, y)


def test_the_validation_set_may_have_another_layout():
    X, y = make("multiclass", density=0.5)
    model = SGClassifier().fit(X, y, X_val=sparse.csr_array(X), y_val=y)
    assert model.history_["validation_loss"][-1] == pytest.approx(log_loss(y, model.predict_proba(X)))
