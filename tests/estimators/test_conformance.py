import doctest
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from sksg import SGClassifier, SGRegressor, regularization_path, schedules, solvers
from tests.samples import NAMES, estimator, make, outputs, short_budget

# The checks' classes are separable, so a solver that takes steps would use all of the default budget.
SETTINGS = [
    {"solver": "auto"},
    *({"solver": name, "max_iter": 100} for name in NAMES),
    {"solver": "sgd", "learning_rate": "armijo", "max_iter": 100},
]
EQUIVALENCE = [f"check_sample_weight_equivalence_on_{layout}_data" for layout in ("dense", "sparse")]


def expected_failures(estimator):
    """These checks set `cv`, and on 15 rows of 30 features they need seven digits."""
    if estimator.solver in ("auto", "newton"):
        return {}
    searches = solvers.registry.BY_NAME[estimator.solver].chooses_alpha
    return dict.fromkeys(EQUIVALENCE, "does not converge tightly" if searches else "refuses cv")


@short_budget
@parametrize_with_checks(
    [kind(**given) for kind in (SGClassifier, SGRegressor) for given in SETTINGS],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@short_budget
@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["gd", "newton"])
def test_weights_act_as_repeated_rows_at_a_given_strength(task, layout, solver):
    (X, y), counts = make(task, n=15, d=30), np.arange(15) % 5
    model = estimator(task, solver=solver, alpha=1e-4)
    repeated = outputs(model.fit(layout(X.repeat(counts, axis=0)), y.repeat(counts)), X)
    assert_allclose(outputs(model.fit(layout(X), y, sample_weight=counts), X), repeated, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("kind", [SGClassifier, SGRegressor])
def test_feature_names(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.parametrize(
    "kind", [SGClassifier, SGRegressor, *solvers.registry.BY_NAME.values(), *schedules.BY_NAME.values()]
)
def test_docstring_names_every_parameter_and_runs(kind):
    section = kind.__doc__.split("Attributes")[0]
    assert set(re.findall(r"^ *(\w+) : ", section, re.MULTILINE)) == set(kind().get_params())
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {}, kind.__name__, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_path_s_example_runs():
    example = doctest.DocTestParser().get_doctest(regularization_path.__doc__, {}, "path", None, None)
    assert doctest.DocTestRunner().run(example) == (0, 3)
