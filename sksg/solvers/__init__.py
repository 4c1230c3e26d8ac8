"""The solvers, their registry, and what is needed to write one."""

from sksg.core.penalty import Penalty
from sksg.core.problem import Problem
from sksg.core.sweep import Length, Update
from sksg.solvers.adagrad import AdaGrad
from sksg.solvers.adam import Adam
from sksg.solvers.aprox import AProx
from sksg.solvers.base import Epoch, Iteration, Run, Solver
from sksg.solvers.dynamic import Dynamic
from sksg.solvers.gd import GD
from sksg.solvers.iretr import IRETR
from sksg.solvers.newton.solver import Newton
from sksg.solvers.registry import available, register
from sksg.solvers.saga import SAGA
from sksg.solvers.sarah import SARAH
from sksg.solvers.scale_free import ScaleFree
from sksg.solvers.sdca import SDCA
from sksg.solvers.sgd import SGD
from sksg.solvers.sirtr import SIRTR
from sksg.solvers.storm import STORM
from sksg.solvers.svrg import SVRG
from sksg.solvers.sweeping import SweepSolver
from sksg.solvers.trish import TRish

__all__ = [
    "GD",
    "IRETR",
    "SAGA",
    "SARAH",
    "SDCA",
    "SGD",
    "SIRTR",
    "STORM",
    "SVRG",
    "AProx",
    "AdaGrad",
    "Adam",
    "Dynamic",
    "Epoch",
    "Iteration",
    "Length",
    "Newton",
    "Penalty",
    "Problem",
    "Run",
    "ScaleFree",
    "Solver",
    "SweepSolver",
    "TRish",
    "Update",
    "available",
    "register",
]
