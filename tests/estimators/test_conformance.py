import doctest
import re

import pytest
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from sksg import SGClassifier, SGRegressor, schedules, solvers
from tests.samples import NAMES, short_budget

SETTINGS = [*({"solver": name} for name in ("auto", *NAMES)), {"solver": "sgd", "learning_rate": "armijo"}]
EQUIVALENCE = [f"check_sample_weight_equivalence_on_{layout}_data" for layout in ("dense", "sparse")]


def expected_failures(estimator):
    """On 15 rows of 30 features these need seven digits, which first-order steps do not reach."""
    return (
        {}
        if estimator.solver in ("auto", "gd", "newton")
        else dict.fromkeys(EQUIVALENCE, "does not converge tightly")
    )


@short_budget
@parametrize_with_checks(
    [kind(**given) for kind in (SGClassifier, SGRegressor) for given in SETTINGS],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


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
