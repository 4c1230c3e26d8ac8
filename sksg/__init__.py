"""Fast, tuning-free stochastic-gradient estimators for scikit-learn."""

from sksg import schedules, solvers
from sksg.estimators.classifier import SGClassifier
from sksg.estimators.paths import regularization_path
from sksg.estimators.regressor import SGRegressor
from sksg.plotting import plot_history, plot_path

__all__ = [
    "SGClassifier",
    "SGRegressor",
    "plot_history",
    "plot_path",
    "regularization_path",
    "schedules",
    "solvers",
]
