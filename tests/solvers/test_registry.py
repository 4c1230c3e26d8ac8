import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numba.extending import register_jitable
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

from sksg import SGClassifier, solvers
from sksg.solvers import registry
from tests import reference
from tests.samples import make


@register_jitable
def stretched_step(w, g, a, b, step, l1, t, travel, constants):
    return w - constants[0] * step * g, a, b


@dataclass(eq=False, repr=False)
class Stretched(solvers.SweepSolver):
    stretch: float = 2.0

    def epochs(self, problem, run):
        return self.sweeps(problem, run, solvers.Update(stretched_step, (self.stretch,)))


@pytest.fixture
def own_solver():
    yield solvers.register("stretched")(Stretched)
    del registry.BY_NAME["stretched"]


def test_own_solver_runs_by_name_and_pickles(own_solver):
    X, y = make()
    assert "stretched" in solvers.available()
    model = SGClassifier(
        solver="stretched", eta0=0.01, max_iter=2, tol=None, shuffle=False, standardize=False
    )
    model = pickle.loads(pickle.dumps(model.fit(X, y)))
    *_, expected = reference.sgd(reference.Objective(X, y), lambda t: 0.02, 1, 2)
    assert_allclose(reference.parameters(model), expected, atol=1e-12)
    assert isinstance(model.solver_, own_solver)


def test_nested_parameters_are_searched():
    search = GridSearchCV(
        SGClassifier(solver=solvers.Adam(), max_iter=3, tol=None, random_state=0), {}, scoring="neg_log_loss"
    )
    search.set_params(param_grid={"eta0": [1e-3, 1e-2], "solver__beta_1": [0.5, 0.9]}).fit(*make(n=200))
    assert len(set(search.cv_results_["mean_test_score"])) == 4


def test_bad_registrations():
    with pytest.raises(ValueError, match="built in"):
        solvers.register("sgd")(Stretched)
    with pytest.raises(TypeError, match="subclass"):
        solvers.register("thing")(dict)
    with pytest.raises(TypeError, match="name"):
        solvers.register(Stretched)


@pytest.mark.parametrize("row", [60, -1, 2**32], ids=["past the end", "negative", "wraps to zero"])
def test_a_solver_cannot_send_a_kernel_out_of_bounds(row):
    class Reckless(solvers.Solver):
        def epochs(self, problem, run):
            yield problem.value(run.x, np.array([0, row]))

    with pytest.raises(IndexError, match="Row numbers"):
        SGClassifier(solver=Reckless()).fit(*make())


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, solvers.Newton),
        ({"loss": "perceptron"}, solvers.SGD),
        ({"early_stopping": True}, solvers.SAGA),
        ({"loss": "hinge"}, solvers.Newton),
        ({"eta0": 0.01}, solvers.SGD),
        ({"learning_rate": 0.01}, solvers.SGD),
        ({"learning_rate": "optimal"}, solvers.SGD),
        ({"batch_size": 4}, solvers.SGD),
        ({"average": True}, solvers.SGD),
    ],
)
def test_auto(parameters, expected):
    assert type(SGClassifier(tol=None, random_state=0, **parameters).fit(*make()).solver_) is expected
