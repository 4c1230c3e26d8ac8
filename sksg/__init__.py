"""Fast, tuning-free stochastic-gradient estimators for scikit-learn."""

from sksg import schedules, solvers
from sksg.estimators.classifier import SGClassifier
from sksg.estimators.regressor import SGRegressor
from sksg.plotting import plot_history

__all__ = ["SGClassifier", "SGRegressor", "plot_history", "schedules", "solvers"]
