"""Step-size rules, for `learning_rate`. Each also has a name that stands for its default settings."""

from sksg.schedules.backtracking import StochasticArmijo
from sksg.schedules.base import Feedback, Schedule
from sksg.schedules.fixed import Constant, Exponential, InvScaling, Optimal
from sksg.schedules.reactive import Adaptive, Annealed, BoldDriver
from sksg.schedules.searches import Armijo, Exact, LineSearch

BY_NAME: dict[str, type[Schedule]] = {
    "constant": Constant,
    "invscaling": InvScaling,
    "optimal": Optimal,
    "exponential": Exponential,
    "adaptive": Adaptive,
    "bold_driver": BoldDriver,
    "annealed": Annealed,
    "armijo": Armijo,
    "stochastic_armijo": StochasticArmijo,
    "exact": Exact,
}

__all__ = [
    "Adaptive",
    "Annealed",
    "Armijo",
    "BoldDriver",
    "Constant",
    "Exact",
    "Exponential",
    "Feedback",
    "InvScaling",
    "LineSearch",
    "Optimal",
    "Schedule",
    "StochasticArmijo",
]
