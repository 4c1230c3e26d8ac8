"""The solvers, their registry, and what is needed to write one."""

from sksg.problem import Problem, Update
from sksg.solvers.adagrad import AdaGrad
from sksg.solvers.adam import Adam
from sksg.solvers.base import Epoch, Run, Solver
from sksg.solvers.dynamic import Dynamic
from sksg.solvers.gd import GD
from sksg.solvers.lbfgs import LBFGS
from sksg.solvers.registry import available, register
from sksg.solvers.saga import SAGA
from sksg.solvers.sarah import SARAH
from sksg.solvers.sgd import SGD
from sksg.solvers.svrg import SVRG
from sksg.solvers.sweeping import SweepSolver

__all__ = [
    "GD",
    "LBFGS",
    "SAGA",
    "SARAH",
    "SGD",
    "SVRG",
    "AdaGrad",
    "Adam",
    "Dynamic",
    "Epoch",
    "Problem",
    "Run",
    "Solver",
    "SweepSolver",
    "Update",
    "available",
    "register",
]
