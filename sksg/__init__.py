"""Fast, tuning-free stochastic-gradient estimators for scikit-learn."""

from sksg import schedules, solvers
from sksg.estimators.classifier import SGClassifier
from sksg.estimators.regressor import SGRegressor

__all__ = ["SGClassifier", "SGRegressor", "schedules", "solvers"]
