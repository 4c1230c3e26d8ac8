"""All that the estimators may use of the backends. `cuda` and `cluster` are imported only when needed."""

from sksg.backends.arrays.network.layers import Architecture, Layers
from sksg.backends.arrays.network.passes import scores as network_scores
from sksg.backends.base.location import is_lazy, on_gpu
from sksg.backends.base.problem import Objective
from sksg.backends.choice import (
    ARRAYS,
    ARRAYS_AND_SWEEPS,
    NUMBA,
    Backend,
    choose,
    in_memory,
    on_host,
    suits_arrays,
)
from sksg.backends.cpu.passes.scoring import best_outputs, probabilities, scores
from sksg.backends.cpu.rows.blas import blas_threads, serial_blas
from sksg.backends.cpu.rows.compressing import compressed
from sksg.backends.cpu.rows.scans import all_finite, inspect_indices
from sksg.backends.cpu.stream.learner import OnlineLearner, Settings
from sksg.backends.cpu.stream.transfer import StartingModel
from sksg.backends.leave_one_out.choice import exact_ridge, held_out_estimate

__all__ = [
    "ARRAYS",
    "ARRAYS_AND_SWEEPS",
    "NUMBA",
    "Architecture",
    "Backend",
    "Layers",
    "Objective",
    "OnlineLearner",
    "Settings",
    "StartingModel",
    "all_finite",
    "best_outputs",
    "blas_threads",
    "choose",
    "compressed",
    "exact_ridge",
    "held_out_estimate",
    "in_memory",
    "inspect_indices",
    "is_lazy",
    "network_scores",
    "on_gpu",
    "on_host",
    "probabilities",
    "scores",
    "serial_blas",
    "suits_arrays",
]
